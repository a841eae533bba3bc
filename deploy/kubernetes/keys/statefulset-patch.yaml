apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: any
spec:
  template:
    spec:
      initContainers:
        - name: jobstream
          env:
            - name: JOBSTREAM_SECRET_KEY
              value: /etc/jobstream/sidecar.key_secret
            - name: JOBSTREAM_AUTHORIZED_KEYS
              value: /etc/jobstream/authorized_keys
          volumeMounts:
            # No subPath, which would hide changes to the Secret from the running sidecar.
            - name: jobstream-keys
              mountPath: /etc/jobstream
              readOnly: true
      volumes:
        - name: jobstream-keys
          secret:
            secretName: jobstream-keys
