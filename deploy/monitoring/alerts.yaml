# Expects the labels that ../kubernetes/pod-monitor gives: job="jobstream", namespace, pod and jobstream_namespace.
# A sidecar of release 0.1 has no series about pauses, rates and blocked jobs, so no rule may need them to fire.
groups:
  - name: jobstream
    rules:
      - alert: JobstreamDown
        expr: up{job="jobstream"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The sidecar in {{ $labels.pod }} does not answer scrapes."

      - alert: JobstreamAbsent
        expr: absent(up{job="jobstream"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Prometheus knows of no sidecar, so no other jobstream alert can fire."

      - alert: JobstreamNoBroker
        # A namespace that no gateway uses, such as a spare `default`, needs no broker.
        expr: jobstream_brokers == 0 and jobstream_gateways > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} has gateways but no broker in {{ $labels.jobstream_namespace }}."

      - alert: JobstreamNoGateway
        # A broker may offer jobs only once it sees a worker, and then no job waits here to raise another alert.
        expr: jobstream_gateways == 0 and jobstream_brokers > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} has a broker but no gateway in {{ $labels.jobstream_namespace }}."

      - alert: JobstreamJobsNotServed
        # Jobs that a pause, a rate, a concurrency key or a cordon blocks do not lack a worker.
        expr: >-
          (jobstream_jobs_waiting > 0 and jobstream_jobs_active == 0)
          unless increase(jobstream_jobs_pushed_total[5m]) > 0
          unless jobstream_jobs_waiting <= sum without (reason) (jobstream_jobs_blocked)
          unless jobstream_job_type_paused == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_type }} jobs wait in {{ $labels.pod }}, and no worker takes any."

      - alert: JobstreamBacklogOld
        # A job's age includes a pause, so the workers get time to catch up after it. A rate blocks jobs only between
        # two pushes, so one scrape may miss that.
        expr: >-
          jobstream_oldest_waiting_age_seconds > 300
          unless jobstream_jobs_waiting <= sum without (reason) (jobstream_jobs_blocked)
          unless max_over_time(jobstream_job_type_paused[15m]) == 1
          unless ignoring (reason) max_over_time(jobstream_jobs_blocked{reason="rate_limited"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A {{ $labels.job_type }} job has waited {{ $value | humanizeDuration }} in {{ $labels.pod }}."

      - alert: JobstreamJobsCordoned
        expr: jobstream_jobs_blocked{reason="cordoned"} > 0
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job_type }} jobs wait in {{ $labels.pod }}, and their only gateways are cordoned."

      - alert: JobstreamPausedLong
        # One notice for all pods, which a restart does not put off.
        expr: max by (namespace, jobstream_namespace, job_type) (max_over_time(jobstream_job_type_paused[5m])) == 1
        for: 4h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job_type }} has been paused for over 4 hours."

      - alert: JobstreamJobsFailing
        expr: >-
          sum by (namespace, jobstream_namespace, job_type) (rate(jobstream_jobs_finished_total{outcome="failed"}[5m]))
          / sum by (namespace, jobstream_namespace, job_type) (rate(jobstream_jobs_finished_total[5m])) > 0.1
          unless min by (namespace, jobstream_namespace, job_type) (jobstream_job_type_paused) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of {{ $labels.job_type }} jobs fail."

      - alert: JobstreamJobsGivenUp
        # increase() misses what a new sidecar or namespace counted before its first scrape, and the second part sees
        # that. It looks back a day, so that a count that has only come back from a gap in the scrapes is not news.
        expr: >-
          increase(jobstream_jobs_returned_total{reason=~"attempts_exhausted|too_large"}[10m]) > 0
          or (
            jobstream_jobs_returned_total{reason=~"attempts_exhausted|too_large"} > 0
            unless jobstream_jobs_returned_total
              == last_over_time(jobstream_jobs_returned_total{reason=~"attempts_exhausted|too_large"}[1d] offset 10m)
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} returned jobs that it cannot run: {{ $labels.reason }}."

      - alert: JobstreamWorkersStuck
        expr: jobstream_slots_revoked > 0 unless jobstream_job_type_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_type }} workers of {{ $labels.pod }} do not report their revoked leases."

      - alert: JobstreamMemoryNearlyFull
        # A backlog behind a pause or a rate is meant to grow, and gives way to other jobs when the memory is full.
        expr: >-
          jobstream_job_memory_bytes / jobstream_job_memory_limit_bytes > 0.9
          unless on (namespace, pod) (
            sum by (namespace, pod) (
              max without (reason) (max_over_time(jobstream_jobs_blocked{reason=~"paused|rate_limited"}[15m]))
            ) > sum by (namespace, pod) (jobstream_jobs_waiting) / 2
          )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} uses {{ $value | humanizePercentage }} of --job-memory."

      - alert: JobstreamSessionsBreaking
        # An operator's session ends like this whenever someone interrupts a command.
        expr: >-
          sum by (namespace, pod, role) (increase(jobstream_sessions_ended_total{
            role!="operator", reason=~"heartbeats_missed|disconnected|slow|replaced"}[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.role }} sessions of {{ $labels.pod }} keep breaking."

      - alert: JobstreamPeersRefused
        expr: sum by (namespace, pod) (rate(jobstream_auth_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} keeps refusing connections in their handshake."

      - alert: JobstreamKeysNotReloaded
        # The second part is for older sidecars, which lack the gauge.
        expr: >-
          jobstream_key_reload_successful == 0
          or (increase(jobstream_key_reload_failures_total[1h]) > 0 unless jobstream_key_reload_successful)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} could not use a change to its authorized keys, and would not start with it."

      - alert: JobstreamOutOfDescriptors
        expr: increase(jobstream_connections_refused_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} refuses connections for lack of file descriptors."

      - alert: JobstreamLogLinesDropped
        # One burst stays in the window for 10 minutes, which is too short to fire.
        expr: increase(jobstream_log_lines_dropped_total[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} keeps dropping log lines, because its stderr does not take them."

  # These expect job="jobstream-postgres". The Helm chart adds `release`, which tells two installations in a namespace apart.
  - name: jobstream-postgres
    rules:
      - alert: JobstreamPostgresActivatorDown
        expr: up{job="jobstream-postgres"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The activator in {{ $labels.pod }} does not answer scrapes."

      - alert: JobstreamPostgresUnreachable
        expr: jobstream_postgres_database_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pod }} cannot reach its database."

      - alert: JobstreamPostgresErrors
        # One burst, as from a restart of the database, stays in the window for 5 minutes, which is too short to fire.
        expr: increase(jobstream_postgres_database_errors_total[5m]) > 0 and jobstream_postgres_database_up == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} reaches its database, but keeps getting errors from it."

      - alert: JobstreamPostgresPartitionsUnheld
        # If no pod reaches the database, JobstreamPostgresUnreachable names the cause.
        expr: >-
          max by (namespace, release) (jobstream_postgres_partitions)
          - sum by (namespace, release) (jobstream_postgres_partitions_held) > 0
          and max by (namespace, release) (jobstream_postgres_database_up) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No pod in {{ $labels.namespace }} holds {{ $value }} of the partitions, so their jobs do not start."

      - alert: JobstreamPostgresJobsDead
        # The second part sees what a new pod counted before its first scrape, as in JobstreamJobsGivenUp.
        expr: >-
          sum by (namespace, release) (
            increase(jobstream_postgres_outcomes_total{outcome="dead"}[10m]) > 0
            or (
              jobstream_postgres_outcomes_total{outcome="dead"} > 0
              unless jobstream_postgres_outcomes_total
                == last_over_time(jobstream_postgres_outcomes_total{outcome="dead"}[1d] offset 10m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Jobs in {{ $labels.namespace }} have failed for good, and will not run again by themselves."

      - alert: JobstreamPostgresBacklogGrowing
        # A sidecar holds only the front of the backlog, so its jobs can be young while the stored ones pile up.
        expr: >-
          max by (namespace, release, job_type) (jobstream_postgres_jobs_due) > 1000
          and max by (namespace, release, job_type) (jobstream_postgres_jobs_due)
            > max by (namespace, release, job_type) (jobstream_postgres_jobs_due offset 10m)
          unless on (namespace, release, job_type) max_over_time(jobstream_job_type_paused[10m]) == 1
          unless on (namespace, release, job_type) max_over_time(jobstream_jobs_blocked{reason="rate_limited"}[5m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The stored backlog of {{ $labels.job_type }} keeps growing, and has {{ $value | humanize }} jobs."
