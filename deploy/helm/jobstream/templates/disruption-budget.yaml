{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "jobstream.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # No pod is ready while the database is down, and that must not stop a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "jobstream.activatorSelector" . | nindent 6 }}
{{- end }}
