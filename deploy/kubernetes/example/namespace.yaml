apiVersion: v1
kind: Namespace
metadata:
  name: jobstream-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
