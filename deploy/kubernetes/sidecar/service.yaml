# Its name has the address of every broker pod, which gateways follow with `--discover=jobstream:5570`.
apiVersion: v1
kind: Service
metadata:
  name: jobstream
spec:
  clusterIP: None
  # One address for each pod, of the cluster's primary family.
  ipFamilyPolicy: SingleStack
  # A draining sidecar is not ready, and gateways should keep their sessions with it to the end.
  publishNotReadyAddresses: true
  selector:
    jobstream/sidecar: "true"
  # Numbers, because before Kubernetes 1.32 a Service does not find a native sidecar's ports by name.
  ports:
    - {name: command, port: 5570, targetPort: 5570, appProtocol: tcp}
    - {name: push, port: 5571, targetPort: 5571, appProtocol: tcp}
    - {name: http, port: 5572, targetPort: 5572, appProtocol: http}
