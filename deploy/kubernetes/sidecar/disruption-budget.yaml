apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: jobstream
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      jobstream/sidecar: "true"
