# Has the Prometheus Operator scrape the sidecars, and any jobstream-postgres beside them, with the labels that ../../monitoring expects.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - pod-monitor.yaml
