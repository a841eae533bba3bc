# Gateways dial every pod by its own name, POD.jobstream, so the StatefulSet needs `serviceName: jobstream`.
apiVersion: v1
kind: Service
metadata:
  name: jobstream
spec:
  clusterIP: None
  # A draining sidecar is not ready, and gateways must still reach it to report.
  publishNotReadyAddresses: true
  selector:
    jobstream/sidecar: "true"
  ports:
    - {name: command, port: 5570, targetPort: js-command, appProtocol: tcp}
    - {name: push, port: 5571, targetPort: js-push, appProtocol: tcp}
    - {name: http, port: 5572, targetPort: js-http, appProtocol: http}
