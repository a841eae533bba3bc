# Adds the sidecar to the StatefulSet that has the label `jobstream/broker: "true"`.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
  - service.yaml
  - network-policy.yaml
  - disruption-budget.yaml
patches:
  - path: statefulset-patch.yaml
    target:
      kind: StatefulSet
      labelSelector: jobstream/broker=true
