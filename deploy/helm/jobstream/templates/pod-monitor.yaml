{{- if .Values.podMonitor.enabled }}
# It gives the labels that jobstream's alerts and dashboard expect.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "jobstream.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- toYaml (merge (include "jobstream.labels" . | fromYaml) (.Values.podMonitor.labels | default dict)) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "jobstream.activatorSelector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: js-http
      interval: {{ quote .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: jobstream}
        - {action: replace, targetLabel: release, replacement: {{ quote .Release.Name }}}
      # `namespace` is the pod's, so Prometheus calls the sidecar's own label exported_namespace.
      metricRelabelings:
        - {action: replace, sourceLabels: [exported_namespace], targetLabel: jobstream_namespace}
        - {action: labeldrop, regex: exported_namespace}
    - port: js-postgres
      interval: {{ quote .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, targetLabel: job, replacement: jobstream-postgres}
        - {action: replace, targetLabel: release, replacement: {{ quote .Release.Name }}}
{{- end }}
