apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: jobstream-broker-ports
spec:
  podSelector:
    matchLabels:
      jobstream/sidecar: "true"
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {protocol: TCP, port: 1, endPort: 5569}
        - {protocol: TCP, port: 5573, endPort: 65535}
        - {protocol: UDP}
        - {protocol: SCTP}
