# Stands for your own StatefulSet. The lines with a comment are what the sidecar asks of it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: broker
  labels:
    jobstream/broker: "true" # The component patches this StatefulSet.
spec:
  serviceName: jobstream
  replicas: 3
  selector:
    matchLabels:
      app: broker
  template:
    metadata:
      labels:
        app: broker
    spec:
      terminationGracePeriodSeconds: 30 # Longer than the wait in preStop.
      automountServiceAccountToken: false
      securityContext:
        # Set any fsGroup if the broker's user differs from the sidecar's, or new volumes are writable only by root.
        # OpenShift assigns one itself, and refuses others.
        # fsGroup: 65532
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: broker
          image: jobstream-shell:0.1.0
          command: [bash, /script/broker.sh]
          lifecycle:
            preStop: # Stay to store the last results for as long as the sidecar drains.
              exec:
                command:
                  - timeout
                  - "25"
                  - bash
                  - -c
                  - |
                    sidecar_is() {
                      { printf 'GET /readyz HTTP/1.0\r\n\r\n' >&0; timeout 2 grep -qx "$1"; } <>/dev/tcp/127.0.0.1/5572
                    }
                    # A drain starts at once if the pod is stopping, and never if only this container is.
                    while ((SECONDS < 3)) && sidecar_is ok; do sleep 0.2; done
                    while sidecar_is draining; do sleep 0.2; done
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 128Mi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: jobstream-socket, mountPath: /run/jobstream} # The component adds this volume.
            - {name: script, mountPath: /script, readOnly: true}
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: script
          configMap:
            name: broker-script
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
