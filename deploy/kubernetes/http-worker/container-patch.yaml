# It goes last, so that the service stays the container that kubectl picks.
#
# It is not a native sidecar. That would be told to stop only after the service has exited, and would send it new jobs
# until then. Nor does it have a probe, so trouble with jobs never takes the pod out of its own Service.
- op: add
  path: /spec/template/spec/containers/-
  value:
    name: jobstream-worker
    image: jobstream-shell:0.1.0
    args:
      - work
      - --discover=$(SIDECARS)
      - --name=$(POD_NAME).$(POD_NAMESPACE)
      - --type=$(JOB_TYPE)
      - --url=$(SERVICE_URL)
      - --capacity=$(CAPACITY)
      - --grace=$(GRACE)
    # Settings are variables, because a patch can change one of those and leave the rest.
    env:
      - name: POD_NAME
        valueFrom:
          fieldRef: {fieldPath: metadata.name}
      - name: POD_NAMESPACE
        valueFrom:
          fieldRef: {fieldPath: metadata.namespace}
      - name: JOB_TYPE
        valueFrom:
          fieldRef: {fieldPath: "metadata.annotations['jobstream/job-type']"}
      - name: SERVICE_URL
        valueFrom:
          fieldRef: {fieldPath: "metadata.annotations['jobstream/url']"}
      - name: SIDECARS
        value: jobstream:5570
      - name: CAPACITY
        value: "16"
      # At least 3 s shorter than the pod's terminationGracePeriodSeconds, which is 30 by default.
      - name: GRACE
        value: 25s
    resources:
      # The limit has room for --result-memory, and for 16 jobs and results of 4 MiB.
      requests: {cpu: 100m, memory: 64Mi}
      limits: {memory: 512Mi}
    securityContext:
      runAsNonRoot: true
      readOnlyRootFilesystem: true
      allowPrivilegeEscalation: false
      capabilities:
        drop: [ALL]
      seccompProfile:
        type: RuntimeDefault
