# Stands for your own PostgreSQL. It has one pod and no backup.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: database
spec:
  serviceName: database
  replicas: 1
  selector:
    matchLabels:
      app: database
  template:
    metadata:
      labels:
        app: database
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      securityContext:
        # Set any fsGroup if new volumes are writable only by root. OpenShift assigns one itself, and refuses others.
        # fsGroup: 65532
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: database
          image: jobstream-example-database:0.1.0
          command: [bash, /scripts/database.sh]
          # These also let `kubectl exec database-0 -- psql` in.
          env:
            - {name: PGHOST, value: /tmp}
            - {name: PGUSER, value: jobs}
            - name: PGPASSWORD
              valueFrom:
                secretKeyRef: {name: database, key: password}
          lifecycle:
            # After SIGTERM, PostgreSQL would wait for its clients to leave.
            preStop:
              exec:
                command: [bash, -c, kill -INT 1]
          resources:
            requests: {cpu: 100m, memory: 512Mi}
            limits: {memory: 512Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: scripts, mountPath: /scripts, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: scripts
          configMap:
            name: scripts
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 2Gi
---
apiVersion: v1
kind: Service
metadata:
  name: database
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: database
  ports:
    - {name: postgres, port: 5432, appProtocol: tcp}
