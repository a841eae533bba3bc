apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: jobstream
spec:
  selector:
    matchLabels:
      jobstream/sidecar: "true"
  podMetricsEndpoints:
    - port: js-http
      interval: 15s
      relabelings:
        - action: replace
          targetLabel: job
          replacement: jobstream
      # `namespace` is the pod's, so Prometheus calls the sidecar's own label exported_namespace. Give it a clear name.
      metricRelabelings:
        - action: replace
          sourceLabels: [exported_namespace]
          targetLabel: jobstream_namespace
        - action: labeldrop
          regex: exported_namespace
    # Only a pod whose broker is jobstream-postgres has this port.
    - port: js-postgres
      interval: 15s
      relabelings:
        - action: replace
          targetLabel: job
          replacement: jobstream-postgres
