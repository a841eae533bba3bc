# A database with a producer, three broker pods with their sidecars, and gateways that find and serve every such pod.
# docs/operations.md shows how to make the Secret with the database's password.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobstream-example
resources:
  - namespace.yaml
  - database.yaml
  - producer.yaml
  - broker.yaml
  - gateway.yaml
components:
  - ../sidecar
configMapGenerator:
  - name: scripts
    files: [database.sh, producer.sh]
