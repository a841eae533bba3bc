# For `promtool test rules`. In each case pod a has the fault, and the others come close to it without firing.
rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="jobstream", pod="a"}', values: 1 0x20}
      - {series: 'up{job="jobstream", pod="restarting"}', values: 1 1 1 0 0 1x20}
      - {series: 'up{job="other", pod="c"}', values: 0x20}
    alert_rule_test:
      - alertname: JobstreamDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: jobstream, pod: a}
            exp_annotations: {summary: The sidecar in a does not answer scrapes.}
      - {alertname: JobstreamAbsent, eval_time: 15m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'up{job="other"}', values: 1x20}
    alert_rule_test:
      - alertname: JobstreamAbsent
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job: jobstream}
            exp_annotations: {summary: "Prometheus knows of no sidecar, so no other jobstream alert can fire."}

  - interval: 1m
    input_series:
      - {series: 'jobstream_brokers{pod="a", jobstream_namespace="orders"}', values: 0x10}
      - {series: 'jobstream_gateways{pod="a", jobstream_namespace="orders"}', values: 2x10}
      - {series: 'jobstream_brokers{pod="a", jobstream_namespace="default"}', values: 0x10}
      - {series: 'jobstream_gateways{pod="a", jobstream_namespace="default"}', values: 0x10}
      - {series: 'jobstream_brokers{pod="fine", jobstream_namespace="orders"}', values: 1x10}
      - {series: 'jobstream_gateways{pod="fine", jobstream_namespace="orders"}', values: 2x10}
    alert_rule_test:
      - {alertname: JobstreamNoBroker, eval_time: 4m, exp_alerts: []}
      - alertname: JobstreamNoBroker
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a, jobstream_namespace: orders}
            exp_annotations: {summary: a has gateways but no broker in orders.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_brokers{pod="a", jobstream_namespace="orders"}', values: 1x10}
      - {series: 'jobstream_gateways{pod="a", jobstream_namespace="orders"}', values: 0x10}
      - {series: 'jobstream_brokers{pod="a", jobstream_namespace="default"}', values: 0x10}
      - {series: 'jobstream_gateways{pod="a", jobstream_namespace="default"}', values: 0x10}
      - {series: 'jobstream_brokers{pod="found-late", jobstream_namespace="orders"}', values: 1x10}
      - {series: 'jobstream_gateways{pod="found-late", jobstream_namespace="orders"}', values: 0 0 2x8}
    alert_rule_test:
      - {alertname: JobstreamNoGateway, eval_time: 4m, exp_alerts: []}
      - alertname: JobstreamNoGateway
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a, jobstream_namespace: orders}
            exp_annotations: {summary: a has a broker but no gateway in orders.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="pay"}', values: 3x10}
      - {series: 'jobstream_jobs_active{pod="a", job_type="pay"}', values: 0x10}
      - {series: 'jobstream_jobs_pushed_total{pod="a", job_type="pay"}', values: 7x10}
      - {series: 'jobstream_jobs_waiting{pod="long-jobs", job_type="pay"}', values: 3x10}
      - {series: 'jobstream_jobs_active{pod="long-jobs", job_type="pay"}', values: 1x10}
      - {series: 'jobstream_jobs_pushed_total{pod="long-jobs", job_type="pay"}', values: 7x10}
      - {series: 'jobstream_jobs_waiting{pod="short-jobs", job_type="pay"}', values: 3x10}
      - {series: 'jobstream_jobs_active{pod="short-jobs", job_type="pay"}', values: 0x10}
      - {series: 'jobstream_jobs_pushed_total{pod="short-jobs", job_type="pay"}', values: 0+9x10}
    alert_rule_test:
      - alertname: JobstreamJobsNotServed
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a, job_type: pay}
            exp_annotations: {summary: "pay jobs wait in a, and no worker takes any."}

  - interval: 1m
    input_series:
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="a", job_type="pay"}', values: 0+60x15}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="steady", job_type="pay"}', values: 290x15}
    alert_rule_test:
      - alertname: JobstreamBacklogOld
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, job_type: pay}
            exp_annotations: {summary: A pay job has waited 12m 0s in a.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="pay", outcome="failed"}', values: 0+15x20}
      - {series: 'jobstream_jobs_finished_total{pod="b", job_type="pay", outcome="completed"}', values: 0+45x20}
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="mail", outcome="failed"}', values: 0+5x20}
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="mail", outcome="completed"}', values: 0+95x20}
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="idle", outcome="failed"}', values: 4x20}
    alert_rule_test:
      - alertname: JobstreamJobsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job_type: pay}
            exp_annotations: {summary: 25% of pay jobs fail.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_returned_total{pod="a", reason="attempts_exhausted"}', values: 0 0 1x20}
      - {series: 'jobstream_jobs_returned_total{pod="a", reason="draining"}', values: 0+50x20}
    alert_rule_test:
      - alertname: JobstreamJobsGivenUp
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, reason: attempts_exhausted}
            exp_annotations: {summary: "a returned jobs that it cannot run: attempts_exhausted."}
      - {alertname: JobstreamJobsGivenUp, eval_time: 15m, exp_alerts: []}

  # A count may be above 0 at its first scrape, or at the first after its namespace has come back.
  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_returned_total{pod="a", reason="too_large"}', values: _x40 1x20}
      - {series: 'jobstream_jobs_returned_total{pod="a", reason="attempts_exhausted"}', values: 0x9 stale _x29 1x20}
      - {series: 'jobstream_jobs_returned_total{pod="new", reason="too_large"}', values: _x40 0x20}
      - {series: 'jobstream_jobs_returned_total{pod="missed-scrapes", reason="too_large"}', values: 1x9 stale _x29 1x20}
      - {series: 'jobstream_jobs_returned_total{pod="restarted", reason="too_large"}', values: 1x39 0x20}
    alert_rule_test:
      - alertname: JobstreamJobsGivenUp
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, reason: too_large}
            exp_annotations: {summary: "a returned jobs that it cannot run: too_large."}
          - exp_labels: {severity: warning, pod: a, reason: attempts_exhausted}
            exp_annotations: {summary: "a returned jobs that it cannot run: attempts_exhausted."}
      - {alertname: JobstreamJobsGivenUp, eval_time: 52m, exp_alerts: []}

  # These two last, so they fire although their counters start above 0.
  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="pay"}', values: _x5 3x20}
      - {series: 'jobstream_jobs_active{pod="a", job_type="pay"}', values: _x5 0x20}
      - {series: 'jobstream_jobs_pushed_total{pod="a", job_type="pay"}', values: _x5 7x20}
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="mail", outcome="failed"}', values: _x5 9+1x20}
    alert_rule_test:
      - alertname: JobstreamJobsNotServed
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a, job_type: pay}
            exp_annotations: {summary: "pay jobs wait in a, and no worker takes any."}
      - alertname: JobstreamJobsFailing
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, job_type: mail}
            exp_annotations: {summary: 100% of mail jobs fail.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_slots_revoked{pod="a", job_type="pay"}', values: 1x20}
      - {series: 'jobstream_slots_revoked{pod="slow-to-stop", job_type="pay"}', values: 1x8 0 1x10}
    alert_rule_test:
      - alertname: JobstreamWorkersStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, job_type: pay}
            exp_annotations: {summary: pay workers of a do not report their revoked leases.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_job_memory_bytes{pod="a"}', values: 95x15}
      - {series: 'jobstream_job_memory_limit_bytes{pod="a"}', values: 100x15}
      - {series: 'jobstream_job_memory_bytes{pod="larger"}', values: 95x15}
      - {series: 'jobstream_job_memory_limit_bytes{pod="larger"}', values: 110x15}
    alert_rule_test:
      - alertname: JobstreamMemoryNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: a uses 95% of --job-memory.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_sessions_ended_total{pod="a", role="gateway", reason="replaced"}', values: 0+5x20}
      - {series: 'jobstream_sessions_ended_total{pod="rollout", role="gateway", reason="bye"}', values: 0+5x20}
      - {series: 'jobstream_sessions_ended_total{pod="node-lost", role="gateway", reason="disconnected"}', values: 0 0 40x20}
      - {series: 'jobstream_sessions_ended_total{pod="a", role="operator", reason="heartbeats_missed"}', values: 0+5x20}
    alert_rule_test:
      - {alertname: JobstreamSessionsBreaking, eval_time: 12m, exp_alerts: []}
      - alertname: JobstreamSessionsBreaking
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, role: gateway}
            exp_annotations: {summary: gateway sessions of a keep breaking.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_auth_failures_total{pod="a", reason="unknown_key"}', values: 0+3x15}
      - {series: 'jobstream_auth_failures_total{pod="once", reason="bad_handshake"}', values: 0x8 1x8}
    alert_rule_test:
      - alertname: JobstreamPeersRefused
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: a keeps refusing connections in their handshake.}

  - interval: 1m
    input_series:
      - {series: 'jobstream_key_reload_failures_total{pod="a"}', values: 0 0 1x180}
      - {series: 'jobstream_key_reload_successful{pod="a"}', values: 1 1 0x180}
      - {series: 'jobstream_key_reload_failures_total{pod="mended"}', values: 0 0 1x180}
      - {series: 'jobstream_key_reload_successful{pod="mended"}', values: 1 1 0 1x180}
    alert_rule_test:
      - &keys_not_reloaded
        alertname: JobstreamKeysNotReloaded
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: "a could not use a change to its authorized keys, and would not start with it."}
      - {<<: *keys_not_reloaded, eval_time: 3h}

  # Older sidecars have only the counter.
  - interval: 1m
    input_series:
      - {series: 'jobstream_key_reload_failures_total{pod="a"}', values: 0 0 1x10}
      - {series: 'jobstream_key_reload_failures_total{pod="long-ago"}', values: 1x10}
    alert_rule_test:
      - *keys_not_reloaded

  - interval: 1m
    input_series:
      - {series: 'jobstream_connections_refused_total{pod="a"}', values: 0 0 6x20}
      - {series: 'jobstream_connections_refused_total{pod="long-ago"}', values: 6x20}
    alert_rule_test:
      - alertname: JobstreamOutOfDescriptors
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: a refuses connections for lack of file descriptors.}
      - {alertname: JobstreamOutOfDescriptors, eval_time: 15m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'jobstream_log_lines_dropped_total{pod="a"}', values: 0+2x20}
      - {series: 'jobstream_log_lines_dropped_total{pod="one-burst"}', values: 0 0 900x20}
    alert_rule_test:
      - {alertname: JobstreamLogLinesDropped, eval_time: 10m, exp_alerts: []}
      - alertname: JobstreamLogLinesDropped
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: "a keeps dropping log lines, because its stderr does not take them."}

  # The cases above lack the series about steering, as release 0.1 does. In pod a, one job is not blocked.
  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="pay"}', values: 3x20}
      - {series: 'jobstream_jobs_active{pod="a", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="a", job_type="pay"}', values: 0+60x20}
      - {series: 'jobstream_jobs_blocked{pod="a", job_type="pay", reason="concurrency_limit"}', values: 2x20}
      - {series: 'jobstream_jobs_blocked{pod="a", job_type="pay", reason="rate_limited"}', values: 0x20}
      - {series: 'jobstream_jobs_blocked{pod="a", job_type="pay", reason="cordoned"}', values: 0x20}
      - {series: 'jobstream_job_type_paused{pod="a", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_job_type_paused{pod="a", job_type="mail"}', values: 1x20}
      - {series: 'jobstream_jobs_waiting{pod="keyed", job_type="pay"}', values: 3x20}
      - {series: 'jobstream_jobs_active{pod="keyed", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="keyed", job_type="pay"}', values: 0+60x20}
      - {series: 'jobstream_jobs_blocked{pod="keyed", job_type="pay", reason="concurrency_limit"}', values: 3x20}
      - {series: 'jobstream_jobs_waiting{pod="one-an-hour", job_type="pay"}', values: 3x20}
      - {series: 'jobstream_jobs_active{pod="one-an-hour", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="one-an-hour", job_type="pay"}', values: 0+60x20}
      - {series: 'jobstream_jobs_blocked{pod="one-an-hour", job_type="pay", reason="rate_limited"}', values: 3x20}
      - {series: 'jobstream_jobs_waiting{pod="cordoned", job_type="pay"}', values: 3x20}
      - {series: 'jobstream_jobs_active{pod="cordoned", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="cordoned", job_type="pay"}', values: 0+60x20}
      - {series: 'jobstream_jobs_blocked{pod="cordoned", job_type="pay", reason="cordoned"}', values: 3x20}
    alert_rule_test:
      - alertname: JobstreamJobsNotServed
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a, job_type: pay}
            exp_annotations: {summary: "pay jobs wait in a, and no worker takes any."}
      - alertname: JobstreamBacklogOld
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, job_type: pay}
            exp_annotations: {summary: A pay job has waited 12m 0s in a.}
      - {alertname: JobstreamJobsCordoned, eval_time: 9m, exp_alerts: []}
      - alertname: JobstreamJobsCordoned
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: info, pod: cordoned, job_type: pay, reason: cordoned}
            exp_annotations: {summary: "pay jobs wait in cordoned, and their only gateways are cordoned."}

  # An outage: a type fails, is paused at 15m, and fills the memory. At 60m it resumes at a rate, which only every other
  # scrape sees at work. At 100m the rate is lifted, and the workers do not catch up.
  - interval: 1m
    input_series:
      - {series: 'up{job="jobstream", pod="a"}', values: 1x130}
      - {series: 'jobstream_job_type_paused{pod="a", job_type="pay"}', values: 0x14 1x44 0x70}
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="pay", outcome="failed"}', values: 0+9x15 135x114}
      - {series: 'jobstream_jobs_pushed_total{pod="a", job_type="pay"}', values: 0+9x15 135x43 135+600x70}
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="pay"}', values: 0x14 900x115}
      - {series: 'jobstream_jobs_active{pod="a", job_type="pay"}', values: 0x130}
      - {series: 'jobstream_slots_revoked{pod="a", job_type="pay"}', values: 0x14 1x44 0x70}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="a", job_type="pay"}', values: 0x14 0+60x115}
      - {series: 'jobstream_jobs_blocked{pod="a", job_type="pay", reason="paused"}', values: 0x14 900x44 0x70}
      - series: 'jobstream_jobs_blocked{pod="a", job_type="pay", reason="rate_limited"}'
        values: 0x59 900x29 0 900 0 900 0 900 0 900 0 900 0x30
      - {series: 'jobstream_job_memory_bytes{pod="a"}', values: 0x14 100x115}
      - {series: 'jobstream_job_memory_limit_bytes{pod="a"}', values: 100x130}
    alert_rule_test:
      - alertname: JobstreamJobsFailing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: warning, job_type: pay}
            exp_annotations: {summary: 100% of pay jobs fail.}
      - alertname: JobstreamBacklogOld
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, job_type: pay}
            exp_annotations: {summary: A pay job has waited 1h 55m 0s in a.}
      - alertname: JobstreamMemoryNearlyFull
        eval_time: 130m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: a uses 100% of --job-memory.}
    promql_expr_test:
      # From the pause until the rate is lifted, no alert has fired.
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[85m])', eval_time: 100m30s, exp_samples: []}

  # After a plain resume, the workers have a while to catch up. A few paused jobs do not excuse a full memory.
  - interval: 1m
    input_series:
      - {series: 'jobstream_job_type_paused{pod="a", job_type="pay"}', values: 1x29 0x30}
      - {series: 'jobstream_oldest_waiting_age_seconds{pod="a", job_type="pay"}', values: 3600x60}
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="mail"}', values: 5x60}
      - {series: 'jobstream_jobs_blocked{pod="a", job_type="mail", reason="paused"}', values: 5x60}
      - {series: 'jobstream_jobs_waiting{pod="a", job_type="bulk"}', values: 900x60}
      - {series: 'jobstream_job_memory_bytes{pod="a"}', values: 95x60}
      - {series: 'jobstream_job_memory_limit_bytes{pod="a"}', values: 100x60}
    alert_rule_test:
      - {alertname: JobstreamBacklogOld, eval_time: 45m, exp_alerts: []}
      - alertname: JobstreamBacklogOld
        eval_time: 51m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a, job_type: pay}
            exp_annotations: {summary: A pay job has waited 1h 0m 0s in a.}
      - alertname: JobstreamMemoryNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, pod: a}
            exp_annotations: {summary: a uses 95% of --job-memory.}

  # A pause that has missed a sidecar does not hide the failures there.
  - interval: 1m
    input_series:
      - {series: 'jobstream_jobs_finished_total{pod="a", job_type="pay", outcome="failed"}', values: 0+15x20}
      - {series: 'jobstream_job_type_paused{pod="a", job_type="pay"}', values: 0x20}
      - {series: 'jobstream_job_type_paused{pod="b", job_type="pay"}', values: 1x20}
    alert_rule_test:
      - alertname: JobstreamJobsFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, job_type: pay}
            exp_annotations: {summary: 100% of pay jobs fail.}

  # Pod a restarts in the middle of the pause.
  - interval: 1m
    input_series:
      - {series: 'jobstream_job_type_paused{pod="a", job_type="pay"}', values: 1x120 stale _ 0 1x130}
      - {series: 'jobstream_job_type_paused{pod="a", job_type="resumed"}', values: 1x200 0x60}
    alert_rule_test:
      - {alertname: JobstreamPausedLong, eval_time: 3h, exp_alerts: []}
      - alertname: JobstreamPausedLong
        eval_time: 4h5m
        exp_alerts:
          - exp_labels: {severity: info, job_type: pay}
            exp_annotations: {summary: pay has been paused for over 4 hours.}

  - interval: 1m
    input_series:
      - {series: 'up{job="jobstream-postgres", pod="a"}', values: 1 0x20}
      - {series: 'up{job="jobstream-postgres", pod="restarting"}', values: 1 1 1 0 0 1x20}
    alert_rule_test:
      - alertname: JobstreamPostgresActivatorDown
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, job: jobstream-postgres, pod: a}
            exp_annotations: {summary: The activator in a does not answer scrapes.}
      - {alertname: JobstreamDown, eval_time: 4m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'jobstream_postgres_database_up{pod="a"}', values: 1 0x20}
      - {series: 'jobstream_postgres_database_errors_total{pod="a"}', values: 0+60x20}
      - {series: 'jobstream_postgres_database_up{pod="failover"}', values: 1 1 1 0 0 1x20}
      - {series: 'jobstream_postgres_database_errors_total{pod="failover"}', values: 0 0 0 60 120x20}
      - {series: 'jobstream_postgres_database_up{pod="disk-full"}', values: 1x20}
      - {series: 'jobstream_postgres_database_errors_total{pod="disk-full"}', values: 0+60x20}
    alert_rule_test:
      - alertname: JobstreamPostgresUnreachable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, pod: a}
            exp_annotations: {summary: a cannot reach its database.}
      - alertname: JobstreamPostgresErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, pod: disk-full}
            exp_annotations: {summary: "disk-full reaches its database, but keeps getting errors from it."}

  - interval: 1m
    input_series:
      - {series: 'jobstream_postgres_partitions{namespace="n", release="a", pod="a-0"}', values: 16x10}
      - {series: 'jobstream_postgres_partitions_held{namespace="n", release="a", pod="a-0"}', values: 8x10}
      - {series: 'jobstream_postgres_database_up{namespace="n", release="a", pod="a-0"}', values: 1x10}
      - {series: 'jobstream_postgres_partitions{namespace="n", release="a", pod="a-1"}', values: 16x10}
      - {series: 'jobstream_postgres_partitions_held{namespace="n", release="a", pod="a-1"}', values: 5x10}
      - {series: 'jobstream_postgres_partitions{namespace="n", release="moving"}', values: 16x10}
      - {series: 'jobstream_postgres_partitions_held{namespace="n", release="moving"}', values: 16 16 16 8 8 16x5}
      - {series: 'jobstream_postgres_database_up{namespace="n", release="moving"}', values: 1x10}
      - {series: 'jobstream_postgres_partitions{namespace="no-database"}', values: 16x10}
      - {series: 'jobstream_postgres_partitions_held{namespace="no-database"}', values: 0x10}
      - {series: 'jobstream_postgres_database_up{namespace="no-database"}', values: 0x10}
    alert_rule_test:
      - alertname: JobstreamPostgresPartitionsUnheld
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: "n", release: a}
            exp_annotations: {summary: "No pod in n holds 3 of the partitions, so their jobs do not start."}

  - interval: 1m
    input_series:
      - {series: 'jobstream_postgres_outcomes_total{namespace="a", pod="0", outcome="dead"}', values: 0x20 1x20}
      - {series: 'jobstream_postgres_outcomes_total{namespace="a", pod="1", outcome="dead"}', values: 0x20 2x20}
      - {series: 'jobstream_postgres_outcomes_total{namespace="new-pod", outcome="dead"}', values: _x20 1x20}
      - {series: 'jobstream_postgres_outcomes_total{namespace="long-ago", outcome="dead"}', values: 0 3x40}
      - {series: 'jobstream_postgres_outcomes_total{namespace="retrying", outcome="retried"}', values: 0+9x40}
    alert_rule_test:
      - alertname: JobstreamPostgresJobsDead
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: a}
            exp_annotations: {summary: "Jobs in a have failed for good, and will not run again by themselves."}
          - exp_labels: {severity: warning, namespace: new-pod}
            exp_annotations: {summary: "Jobs in new-pod have failed for good, and will not run again by themselves."}
      - {alertname: JobstreamPostgresJobsDead, eval_time: 35m, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'jobstream_postgres_jobs_due{pod="0", job_type="a"}', values: 1000+100x60}
      - {series: 'jobstream_postgres_jobs_due{pod="1", job_type="a"}', values: 1000+100x60}
      - {series: 'jobstream_postgres_jobs_due{pod="0", job_type="small"}', values: 0+10x60}
      - {series: 'jobstream_postgres_jobs_due{pod="0", job_type="one-batch"}', values: 0x5 900000-1000x55}
      - {series: 'jobstream_postgres_jobs_due{pod="0", job_type="paused"}', values: 1000+100x60}
      - {series: 'jobstream_job_type_paused{pod="1", job_type="paused"}', values: 1x60}
      - {series: 'jobstream_postgres_jobs_due{pod="0", job_type="limited"}', values: 1000+100x60}
      - {series: 'jobstream_jobs_blocked{pod="1", job_type="limited", reason="rate_limited"}', values: 64x60}
    alert_rule_test:
      - {alertname: JobstreamPostgresBacklogGrowing, eval_time: 35m, exp_alerts: []}
      - alertname: JobstreamPostgresBacklogGrowing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job_type: a}
            exp_annotations: {summary: "The stored backlog of a keeps growing, and has 5.5k jobs."}
