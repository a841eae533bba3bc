apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gateway
spec:
  scaleTargetRef:
    name: gateway
  minReplicaCount: 2
  maxReplicaCount: 20
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus-operated.monitoring:9090
        # Running jobs count too, or gateways that just keep up would look idle and be removed.
        # A type with neither jobs nor workers may lack series: that is 0 while a sidecar is up, and an error otherwise.
        query: >-
          sum(
            jobstream_jobs_waiting{namespace="jobstream-example", job_type="checksum"}
            + jobstream_jobs_active{namespace="jobstream-example", job_type="checksum"}
          )
          or 0 * sum(jobstream_build_info{namespace="jobstream-example"})
        ignoreNullValues: "false"
        # Jobs for each gateway: three quarters of its --capacity.
        threshold: "9"
