apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app: gateway
  template:
    metadata:
      labels:
        app: gateway
        jobstream/gateway: "true" # The NetworkPolicy admits these pods.
    spec:
      terminationGracePeriodSeconds: 30 # At least 3 s longer than --grace.
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gateway
          image: jobstream-shell:0.1.0
          args:
            - work
            - --discover=jobstream:5570
            - --name=$(POD_NAME)
            - --type=checksum
            - --capacity=12
            - --grace=25s
            - --
            - sh
            - -c
            # The line in /tmp/started stands for a side effect: it shows whether a job ran twice.
            - echo "$JOBSTREAM_KEY" >>/tmp/started && sleep 0.5 && sha256sum
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp
          emptyDir: {}
