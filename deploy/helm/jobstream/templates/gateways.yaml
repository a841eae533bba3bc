{{- range $key, $gateway := .Values.gateways }}
{{- /* A later values file removes a gateway by setting it to null. */}}
{{- if not (kindIs "invalid" $gateway) }}
{{- $this := dict "root" $ "key" $key "gateway" $gateway }}
{{- include "jobstream.checkGateway" $this }}
{{- $pod := $gateway.pod | default dict }}
{{- $graceSeconds := dig "graceSeconds" 30 $gateway | int }}
{{- $labels := printf "%s\njobstream/gateway-of: %q" (include "jobstream.gatewaySelector" $this) $.Release.Name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "jobstream.gatewayName" $this }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "jobstream.labels" $ | nindent 4 }}
spec:
  {{- /* With autoscaling, each upgrade would otherwise undo the scaling. */}}
  {{- if not $gateway.autoscaling }}
  replicas: {{ dig "replicas" 1 $gateway | int }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 25%, maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "jobstream.gatewaySelector" $this | nindent 6 }}
  template:
    metadata:
      {{- include "jobstream.podMetadata" (dict "pod" $pod "labels" $labels) | nindent 6 }}
    spec:
      # After its grace, a gateway needs a few seconds to end its jobs and give them back.
      terminationGracePeriodSeconds: {{ add $graceSeconds 5 }}
      {{- include "jobstream.podSettings" (dict "root" $ "pod" $pod) | nindent 6 }}
      containers:
        - name: gateway
          image: {{ $gateway.image | default (include "jobstream.image" (dict "root" $ "name" "jobstream-shell")) | quote }}
          imagePullPolicy: {{ $gateway.imagePullPolicy | default $.Values.image.pullPolicy }}
          {{- if or $gateway.exec $gateway.url }}
          command: [jobstream, work]
          args:
            - --discover=$(JOBSTREAM_DISCOVER)
            - --name=$(POD_NAME)
            - --grace={{ $graceSeconds }}s
            {{- /* The default for commands is the node's number of processors, which says nothing about this pod. */}}
            - --capacity={{ $gateway.capacity | default (empty $gateway.url | ternary 4 16) | int }}
            {{- range $gateway.jobTypes }}
            - {{ include "jobstream.literal" (print "--type=" .) }}
            {{- end }}
            {{- if $.Values.keys.enabled }}
            - --secret-key=$(JOBSTREAM_SECRET_KEY)
            - --server-key=$(JOBSTREAM_SERVER_KEY)
            {{- end }}
            {{- range $gateway.workArgs }}
            - {{ quote . }}
            {{- end }}
            {{- with $gateway.url }}
            - {{ include "jobstream.literal" (print "--url=" .) }}
            {{- else }}
            - "--"
            {{- range $gateway.exec }}
            - {{ include "jobstream.literal" . }}
            {{- end }}
            {{- end }}
          {{- end }}
          {{- with pick $gateway "command" "args" "envFrom" "ports" "startupProbe" "readinessProbe" "livenessProbe" }}
          {{- toYaml . | nindent 10 }}
          {{- end }}
          env:
            {{- include "jobstream.podNameVariables" $ | nindent 12 }}
            - name: JOBSTREAM_DISCOVER
              value: {{ include "jobstream.name" $ }}:5570
            {{- if $.Values.keys.enabled }}
            - name: JOBSTREAM_SECRET_KEY
              value: /etc/jobstream/gateway.key_secret
            - name: JOBSTREAM_SERVER_KEY
              value: /etc/jobstream/sidecar.key
            {{- end }}
            {{- with $gateway.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          resources:
            {{- $gateway.resources | default (dict "requests" (dict "cpu" "100m" "memory" "128Mi")) | toYaml | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "jobstream.containerSecurity" $gateway.securityContext | nindent 12 }}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if $.Values.keys.enabled }}
            - {name: keys, mountPath: /etc/jobstream, readOnly: true}
            {{- end }}
            {{- with $gateway.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if $.Values.keys.enabled }}
        - name: keys
          secret:
            secretName: {{ include "jobstream.gatewayKeysSecret" $ | quote }}
        {{- end }}
        {{- with $gateway.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
{{- end }}
