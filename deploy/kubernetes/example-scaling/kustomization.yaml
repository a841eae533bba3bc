# The example with gateways that scale on the stored backlog. Needs the Prometheus Operator and KEDA.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: jobstream-example
resources:
  - ../example
  - scaled-object.yaml
components:
  - ../pod-monitor
patches:
  # Or else each apply would undo the scaling.
  - target: {kind: Deployment, name: gateway}
    patch: |
      - op: remove
        path: /spec/replicas
