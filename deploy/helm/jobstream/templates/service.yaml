# Its name has the address of every activator pod, and gateways connect to each.
apiVersion: v1
kind: Service
metadata:
  {{- include "jobstream.metadata" . | nindent 2 }}
spec:
  clusterIP: None
  ipFamilyPolicy: SingleStack
  # Gateways should keep their sessions with a pod that drains, or that has lost the database.
  publishNotReadyAddresses: true
  selector:
    {{- include "jobstream.activatorSelector" . | nindent 4 }}
  # Numbers, because before Kubernetes 1.32 a Service does not find a native sidecar's ports by name.
  ports:
    - {name: command, port: 5570, targetPort: 5570, appProtocol: tcp}
    - {name: push, port: 5571, targetPort: 5571, appProtocol: tcp}
    - {name: http, port: 5572, targetPort: 5572, appProtocol: http}
