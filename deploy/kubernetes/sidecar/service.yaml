# Its name has the address of every broker pod, which gateways follow with `--discover=jobstream:5570`.
apiVersion: v1
kind: Service
metadata:
  name: jobstream
spec:
  clusterIP: None
  # A draining sidecar is not ready, and gateways should keep their sessions with it to the end.
  publishNotReadyAddresses: true
  selector:
    jobstream/sidecar: "true"
  ports:
    - {name: command, port: 5570, targetPort: js-command, appProtocol: tcp}
    - {name: push, port: 5571, targetPort: js-push, appProtocol: tcp}
    - {name: http, port: 5572, targetPort: js-http, appProtocol: http}
