apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    metadata:
      labels:
        jobstream/sidecar: "true"
    spec:
      initContainers:
        - name: jobstream
          image: jobstream:0.1.0
          # A native sidecar: it starts before the broker, and is not restarted once the pod terminates.
          restartPolicy: Always
          args:
            - serve
            - --listen=ipc:///run/jobstream/command.sock
            # `*` is every IPv4 and IPv6 address.
            - --listen=tcp://*:5570
            - --push=tcp://*:5571
            - --http=*:5572
          # Settings are variables, because a patch can change one of those and leave the rest.
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef: {fieldPath: metadata.namespace}
            # Gateways know the sidecar by it when its pod comes back at a new address.
            - name: JOBSTREAM_NAME
              value: $(POD_NAME).$(POD_NAMESPACE)
            # Longer than the 30 s for which cluster DNS may hide that address from them.
            - name: JOBSTREAM_RECLAIM_WINDOW
              value: 45s
            - name: JOBSTREAM_JOB_MEMORY
              value: 256MiB
            - name: JOBSTREAM_DRAIN_TIMEOUT
              value: 20s
            - name: JOBSTREAM_LOG_FORMAT
              value: json
          resources:
            # Twice the job memory and 64 MiB. No CPU limit, since throttling would delay every job.
            requests:
              cpu: 250m
              memory: 576Mi
            limits:
              memory: 576Mi
          # Port names are unique within a pod, so these stay clear of the broker's.
          ports:
            - name: js-command
              containerPort: 5570
            - name: js-push
              containerPort: 5571
            - name: js-http
              containerPort: 5572
          # No probe depends on the broker or on a gateway.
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
            # A hung sidecar cannot drain, so do not wait long for its preStop.
            terminationGracePeriodSeconds: 5
          lifecycle:
            # SIGTERM would come only after the broker has exited, too late for it to get the last results.
            preStop:
              exec:
                command: [jobstream, drain, "--connect=ipc:///run/jobstream/command.sock"]
          # It runs as the pod's user, the one that OpenShift assigns, or else the image's.
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          volumeMounts:
            - name: jobstream-socket
              mountPath: /run/jobstream
      volumes:
        - name: jobstream-socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
