# The activator for PostgreSQL. The lines with a comment are what the sidecar asks of any broker's StatefulSet.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
  labels:
    jobstream/broker: "true" # The component patches this StatefulSet.
spec:
  serviceName: jobstream
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app: broker
  template:
    metadata:
      labels:
        app: broker
    spec:
      terminationGracePeriodSeconds: 30 # Longer than the sidecar's drain and the broker's shutdown.
      automountServiceAccountToken: false
      securityContext:
        # Set any fsGroup if the broker's user differs from the sidecar's. OpenShift assigns one, and refuses others.
        # fsGroup: 65532
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      initContainers:
        - name: migrate
          image: jobstream-postgres:0.1.0
          args: [migrate]
          env:
            - {name: JOBSTREAM_POSTGRES_DATABASE, value: "postgresql://jobs@database/jobs"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: database, key: password}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 64Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
      containers:
        # It needs no preStop hook, because another pod takes over its running jobs and stores their results.
        - name: broker
          image: jobstream-postgres:0.1.0
          args:
            - run
            - --connect=ipc:///run/jobstream/command.sock
            - --name=$(POD_NAME)
            - --http=*:5573
            - --join-delay=35s
            - --job-memory=128MiB
            - --retention=1h
            - --log-format=json
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
            - {name: JOBSTREAM_POSTGRES_DATABASE, value: "postgresql://jobs@database/jobs"}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: database, key: password}
          ports:
            - {name: js-postgres, containerPort: 5573}
          readinessProbe:
            httpGet: {path: /readyz, port: js-postgres}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: js-postgres}
            periodSeconds: 10
            timeoutSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 320Mi}
            limits: {memory: 320Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: jobstream-socket, mountPath: /run/jobstream} # The component adds this volume.
---
# The component's policy isolates the whole pod, so the broker's own port needs one too.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: broker
spec:
  podSelector:
    matchLabels:
      app: broker
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
      ports:
        - {protocol: TCP, port: 5573}
