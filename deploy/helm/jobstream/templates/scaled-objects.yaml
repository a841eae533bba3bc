{{- range $key, $gateway := .Values.gateways }}
{{- with ($gateway).autoscaling }}
{{- $name := include "jobstream.gatewayName" (dict "root" $ "key" $key) }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "jobstream.labels" $ | nindent 4 }}
spec:
  scaleTargetRef:
    name: {{ $name }}
  minReplicaCount: {{ dig "minReplicas" 1 . | int }}
  maxReplicaCount: {{ int .maxReplicas }}
  triggers:
    - type: prometheus
      metadata:
        serverAddress: {{ quote $.Values.keda.prometheusAddress }}
        query: |-
          {{- include "jobstream.backlogQuery" (dict "root" $ "jobTypes" $gateway.jobTypes) | nindent 10 }}
        # No answer means that the backlog is unknown, and then the gateways stay as they are.
        ignoreNullValues: "false"
        threshold: {{ int .jobsPerReplica | quote }}
        {{- with $.Values.keda.authModes }}
        authModes: {{ quote . }}
        {{- end }}
      {{- with $.Values.keda.authenticationName }}
      authenticationRef:
        name: {{ quote . }}
      {{- end }}
{{- end }}
{{- end }}
