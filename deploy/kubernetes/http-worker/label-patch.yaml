apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        jobstream/gateway: "true" # The sidecars' NetworkPolicy admits these pods.
