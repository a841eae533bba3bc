# Three broker pods with their sidecars, and gateways that find and serve every such pod.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobstream-example
resources:
  - namespace.yaml
  - broker.yaml
  - gateway.yaml
components:
  - ../sidecar
configMapGenerator:
  - name: broker-script
    files: [broker.sh]
