# For a broker without a NetworkPolicy of its own: keeps every port but the sidecar's as open as it was.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - network-policy.yaml
