{{/* A word that reaches the program as it is. Kubernetes would expand $(NAME) in it, and halve $$. */}}
{{- define "jobstream.literal" -}}
{{- replace "$" "$$" . | quote -}}
{{- end -}}

{{/* A map of flags in camel case, as items of `args`. Helm reads numbers as floats, which toJson prints in full. */}}
{{- define "jobstream.flags" -}}
{{- range $name, $value := . }}
{{- if not (kindIs "invalid" $value) }}
- {{ printf "--%s=%s" (kebabcase $name) (kindIs "string" $value | ternary $value (toJson $value)) | quote }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the values of the sidecar or the activator. There is no CPU limit, since throttling delays every job. */}}
{{- define "jobstream.resources" -}}
{{- $memory := printf "%dMi" (add (mul 2 .jobMemoryMiB) 64) -}}
{{- $own := .resources | default dict -}}
{{- $limit := dig "limits" "memory" (dig "requests" "memory" $memory $own) $own -}}
{{- toYaml (mergeOverwrite (dict "requests" (dict "memory" $limit) "limits" (dict "memory" $limit)) $own) -}}
{{- end -}}

{{/* Takes what the user adds or changes. */}}
{{- define "jobstream.containerSecurity" -}}
{{- $restricted := dict "readOnlyRootFilesystem" true "allowPrivilegeEscalation" false "capabilities" (dict "drop" (list "ALL")) -}}
{{- toYaml (mergeOverwrite $restricted (. | default dict)) -}}
{{- end -}}

{{/* Takes the user's `pod`, and the chart's own labels as YAML, which win because selectors depend on them. */}}
{{- define "jobstream.podMetadata" -}}
labels:
  {{- toYaml (merge (fromYaml .labels) (.pod.labels | default dict)) | nindent 2 }}
{{- with .pod.annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end -}}

{{/* Takes the root and the user's `pod`. It names no user or group, because OpenShift assigns its own. */}}
{{- define "jobstream.podSettings" -}}
{{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
automountServiceAccountToken: {{ not (empty .pod.serviceAccountName) }}
enableServiceLinks: false
securityContext:
  {{- toYaml (mergeOverwrite $restricted (.pod.securityContext | default dict)) | nindent 2 }}
{{- with .root.Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with omit .pod "labels" "annotations" "securityContext" }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "jobstream.podNameVariables" -}}
- name: POD_NAME
  valueFrom:
    fieldRef: {fieldPath: metadata.name}
- name: POD_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
{{- end -}}

{{/* Takes the root, and the name and key of the Secret with the URL. */}}
{{- define "jobstream.databaseVariables" -}}
- name: JOBSTREAM_POSTGRES_DATABASE
  valueFrom:
    secretKeyRef: {name: {{ quote .name }}, key: {{ quote .key }}}
{{- range .root.Values.database.env }}
{{- if eq .name "JOBSTREAM_POSTGRES_DATABASE" }}
{{- fail "database.env: the URL comes from the Secret that database.secretName names" }}
{{- end }}
{{- if and (eq .name "PGPASSWORD") (hasKey . "value") }}
{{- fail "database.env: give PGPASSWORD with valueFrom.secretKeyRef, since anyone who can see a pod can read a value" }}
{{- end }}
- {{ toYaml . | indent 2 | trimPrefix "  " }}
{{- end }}
{{- end -}}
