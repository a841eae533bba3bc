{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "jobstream.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "jobstream.activatorSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels:
              jobstream/gateway-of: {{ quote .Release.Name }}
        {{- with .Values.networkPolicy.gatewaysFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      ports:
        - {protocol: TCP, port: 5570}
        - {protocol: TCP, port: 5571}
    {{- /* A rule with an empty `from` would admit everyone. */}}
    {{- with .Values.networkPolicy.metricsFrom }}
    - from:
        {{- toYaml . | nindent 8 }}
      ports:
        - {protocol: TCP, port: 5572}
        - {protocol: TCP, port: 5573}
    {{- end }}
{{- end }}
