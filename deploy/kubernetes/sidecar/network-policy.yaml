# A policy isolates the whole pod. If the broker has no policy of its own, add ../open-broker-ports.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobstream
spec:
  podSelector:
    matchLabels:
      jobstream/sidecar: "true"
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              jobstream/gateway: "true"
      ports:
        - {protocol: TCP, port: 5570}
        - {protocol: TCP, port: 5571}
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {protocol: TCP, port: 5572}
