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
    # A network plugin that ignores endPort opens only the first port of each range. Add the broker's ports there.
    - ports:
        - {protocol: TCP, port: 1, endPort: 5569}
        - {protocol: TCP, port: 5573, endPort: 65535}
        - {protocol: UDP}
        - {protocol: SCTP}
