# Turns keys on, from the Secret `jobstream-keys`. List it after ../sidecar.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: statefulset-patch.yaml
    target:
      kind: StatefulSet
      labelSelector: jobstream/broker=true
