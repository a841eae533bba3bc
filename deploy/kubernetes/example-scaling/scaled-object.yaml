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
        # More gateways cannot help jobs behind a pause, a rate or a concurrency key, so those do not count. A rate
        # blocks jobs only between two pushes, hence the minute's maximum. Release 0.1 has no such series.
        # A type with neither jobs nor workers may lack series: that is 0 while a sidecar is up, and an error otherwise.
        query: >-
          sum(
            (
              clamp_min(
                jobstream_jobs_waiting{namespace="jobstream-example", job_type="checksum"}
                - sum without (reason) (max_over_time(
                  jobstream_jobs_blocked{namespace="jobstream-example", job_type="checksum", reason!="cordoned"}[1m]
                )),
                0
              )
              or jobstream_jobs_waiting{namespace="jobstream-example", job_type="checksum"}
            )
            + jobstream_jobs_active{namespace="jobstream-example", job_type="checksum"}
          )
          or 0 * sum(jobstream_build_info{namespace="jobstream-example"})
        ignoreNullValues: "false"
        # Jobs for each gateway: three quarters of its --capacity.
        threshold: "9"
