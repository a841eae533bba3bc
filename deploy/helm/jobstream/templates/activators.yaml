{{- $pod := .Values.pod | default dict }}
{{- $secret := dict "root" . "name" (include "jobstream.databaseSecret" .) "key" .Values.database.secretKey }}
{{- $image := include "jobstream.image" (dict "root" . "name" "jobstream-postgres") }}
{{- if and .Values.migrate.partitions (gt (int .Values.replicas) (int .Values.migrate.partitions)) }}
{{- fail "replicas is above migrate.partitions, so some pods would have no work" }}
{{- end }}
# The pods store nothing. They are a StatefulSet for their names, by which gateways know a sidecar that comes back.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "jobstream.metadata" . | nindent 2 }}
spec:
  serviceName: {{ include "jobstream.name" . }}
  replicas: {{ int .Values.replicas }}
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "jobstream.activatorSelector" . | nindent 6 }}
  template:
    metadata:
      {{- include "jobstream.podMetadata" (dict "pod" $pod "labels" (include "jobstream.activatorSelector" .)) | nindent 6 }}
    spec:
      # The activator stops first, within 5 s, and hands its partitions on. Then the sidecar drains.
      terminationGracePeriodSeconds: {{ add .Values.sidecar.drainTimeoutSeconds 10 }}
      {{- include "jobstream.podSettings" (dict "root" . "pod" $pod) | nindent 6 }}
      {{- if not (hasKey $pod "topologySpreadConstraints") }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "jobstream.activatorSelector" . | nindent 14 }}
      {{- end }}
      initContainers:
        - name: jobstream
          image: {{ include "jobstream.image" (dict "root" . "name" "jobstream") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          restartPolicy: Always
          args:
            - serve
            - --listen=ipc:///run/jobstream/command.sock
            - --listen=tcp://*:5570
            - --push=tcp://*:5571
            - --http=*:5572
            - --name=$(POD_NAME).$(POD_NAMESPACE)
            - --job-memory={{ int .Values.sidecar.jobMemoryMiB }}MiB
            - --drain-timeout={{ int .Values.sidecar.drainTimeoutSeconds }}s
            {{- if .Values.keys.enabled }}
            - --secret-key=/etc/jobstream/sidecar.key_secret
            - --authorized-keys=/etc/jobstream/authorized_keys
            {{- end }}
            {{- include "jobstream.flags" .Values.sidecar.flags | trim | nindent 12 }}
          env:
            {{- include "jobstream.podNameVariables" . | nindent 12 }}
          resources:
            {{- include "jobstream.resources" .Values.sidecar | nindent 12 }}
          ports:
            - {name: js-command, containerPort: 5570}
            - {name: js-push, containerPort: 5571}
            - {name: js-http, containerPort: 5572}
          startupProbe:
            httpGet: {path: /readyz, port: js-http}
            periodSeconds: 1
            failureThreshold: 30
          readinessProbe:
            httpGet: {path: /readyz, port: js-http}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: js-http}
            periodSeconds: 10
            timeoutSeconds: 2
            terminationGracePeriodSeconds: 5
          securityContext:
            {{- include "jobstream.containerSecurity" dict | nindent 12 }}
          volumeMounts:
            - {name: socket, mountPath: /run/jobstream}
            {{- if .Values.keys.enabled }}
            - {name: keys, mountPath: /etc/jobstream, readOnly: true}
            {{- end }}
        {{- if .Values.migrate.enabled }}
        {{- $owner := dict "root" . "name" (.Values.migrate.secretName | default $secret.name) "key" (.Values.migrate.secretKey | default $secret.key) }}
        - name: migrate
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - migrate
            {{- with .Values.migrate.partitions }}
            - --partitions={{ int . }}
            {{- end }}
          env:
            {{- include "jobstream.databaseVariables" $owner | nindent 12 }}
          resources:
            {{- include "jobstream.resources" .Values.activator | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "jobstream.containerSecurity" dict | nindent 12 }}
          {{- if .Values.database.files }}
          volumeMounts:
            - {name: database, mountPath: /etc/database, readOnly: true}
          {{- end }}
        {{- end }}
      containers:
        - name: activator
          image: {{ quote $image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --connect=ipc:///run/jobstream/command.sock
            - --http=*:5573
            - --name=$(POD_NAME).$(POD_NAMESPACE)
            - --job-memory={{ int .Values.activator.jobMemoryMiB }}MiB
            {{- include "jobstream.flags" .Values.activator.flags | trim | nindent 12 }}
          env:
            {{- include "jobstream.podNameVariables" . | nindent 12 }}
            {{- include "jobstream.databaseVariables" $secret | nindent 12 }}
          resources:
            {{- include "jobstream.resources" .Values.activator | nindent 12 }}
          ports:
            - {name: js-postgres, containerPort: 5573}
          # A rollout waits for a pod's join delay, and halts at one that cannot reach the database.
          readinessProbe:
            httpGet: {path: /readyz, port: js-postgres}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: js-postgres}
            periodSeconds: 10
            timeoutSeconds: 2
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            {{- include "jobstream.containerSecurity" dict | nindent 12 }}
          volumeMounts:
            - {name: socket, mountPath: /run/jobstream}
            {{- if .Values.database.files }}
            - {name: database, mountPath: /etc/database, readOnly: true}
            {{- end }}
      volumes:
        - name: socket
          emptyDir: {medium: Memory, sizeLimit: 1Mi}
        {{- if .Values.keys.enabled }}
        - name: keys
          secret:
            secretName: {{ include "jobstream.sidecarKeysSecret" . | quote }}
        {{- end }}
        {{- with .Values.database.files }}
        - name: database
          projected:
            sources:
              {{- toYaml . | nindent 14 }}
        {{- end }}
