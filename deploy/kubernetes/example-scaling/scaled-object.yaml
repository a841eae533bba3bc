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
        # The rows that are due, which every pod reports alike. Running jobs are among them, or gateways that just keep
        # up would look idle and be removed. More gateways cannot help some of the others:
        # - The sidecars hold only the front of the backlog. The share of it that waits for a concurrency key is taken
        #   to hold for the rest.
        # - Of a type that a pause or a rate holds back, only the running jobs count. A rate blocks jobs only between
        #   two pushes, hence the minute's maximum.
        # A type without rows has no series: that is 0 while some pod reaches the database, and an error otherwise.
        query: >-
          (
            round(sum(
              (
                max by (job_type) (jobstream_postgres_jobs_due{namespace="jobstream-example", job_type="checksum"})
                - clamp_min(
                  max by (job_type) (jobstream_postgres_jobs_due{namespace="jobstream-example", job_type="checksum"})
                  - sum by (job_type) (jobstream_jobs_active{namespace="jobstream-example", job_type="checksum"}),
                  0
                ) * clamp_max(
                  sum by (job_type) (max_over_time(
                    jobstream_jobs_blocked{namespace="jobstream-example", job_type="checksum", reason="concurrency_limit"}[1m]
                  )) / (sum by (job_type) (jobstream_jobs_waiting{namespace="jobstream-example", job_type="checksum"}) > 0),
                  1
                )
                or max by (job_type) (jobstream_postgres_jobs_due{namespace="jobstream-example", job_type="checksum"})
              )
              unless on (job_type) jobstream_job_type_paused{namespace="jobstream-example", job_type="checksum"} == 1
              unless on (job_type) max_over_time(
                jobstream_jobs_blocked{namespace="jobstream-example", job_type="checksum", reason="rate_limited"}[1m]
              ) > 0
              or sum by (job_type) (jobstream_jobs_active{namespace="jobstream-example", job_type="checksum"})
            ))
            or vector(0)
          )
          and on () jobstream_postgres_database_up{namespace="jobstream-example"} == 1
        ignoreNullValues: "false"
        # Jobs for each gateway: three quarters of its --capacity.
        threshold: "9"
