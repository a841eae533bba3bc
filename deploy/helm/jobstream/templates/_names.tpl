{{/*
Makes a name fit every kind of object: a Service's starts with a letter and has no dot, and a StatefulSet's has at most
52 characters. A name that must change gets a hash, so that two such names stay different.
*/}}
{{- define "jobstream.fit" -}}
{{- if regexMatch "^[a-z][-a-z0-9]{0,51}$" . -}}
{{- . -}}
{{- else -}}
{{- printf "js-%s-%s" (replace "." "-" . | trunc 40) (sha256sum . | trunc 8) -}}
{{- end -}}
{{- end -}}

{{- define "jobstream.name" -}}
{{- include "jobstream.fit" (printf "%s-jobstream" .Release.Name) -}}
{{- end -}}

{{/* Takes the root and the gateway's key. */}}
{{- define "jobstream.gatewayName" -}}
{{- include "jobstream.fit" (printf "%s-jobstream-%s" .root.Release.Name .key) -}}
{{- end -}}

{{- define "jobstream.databaseSecret" -}}
{{- .Values.database.secretName | default (printf "%s-jobstream-database" .Release.Name) -}}
{{- end -}}

{{- define "jobstream.sidecarKeysSecret" -}}
{{- .Values.keys.sidecarSecretName | default (printf "%s-jobstream-keys" .Release.Name) -}}
{{- end -}}

{{- define "jobstream.gatewayKeysSecret" -}}
{{- .Values.keys.gatewaySecretName | default (printf "%s-jobstream-gateway-keys" .Release.Name) -}}
{{- end -}}

{{/* Takes the root and the name of one of jobstream's images. */}}
{{- define "jobstream.image" -}}
{{- $image := .root.Values.image -}}
{{- with $image.registry }}{{ trimSuffix "/" . }}/{{ end }}{{ .name }}:{{ $image.tag | default .root.Chart.AppVersion -}}
{{- end -}}

{{- define "jobstream.labels" -}}
app.kubernetes.io/name: jobstream
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" | quote }}
{{- end -}}

{{/* The name and labels of each object that a release has only one of. */}}
{{- define "jobstream.metadata" -}}
name: {{ include "jobstream.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "jobstream.labels" . | nindent 2 }}
{{- end -}}

{{- define "jobstream.activatorSelector" -}}
app.kubernetes.io/name: jobstream
app.kubernetes.io/instance: {{ quote .Release.Name }}
app.kubernetes.io/component: activator
{{- end -}}

{{/* Takes the root and the gateway's key. */}}
{{- define "jobstream.gatewaySelector" -}}
app.kubernetes.io/name: jobstream
app.kubernetes.io/instance: {{ quote .root.Release.Name }}
app.kubernetes.io/component: gateway
jobstream/gateway-name: {{ quote .key }}
{{- end -}}
