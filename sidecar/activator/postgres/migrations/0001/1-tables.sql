-- The tables, and the view through which users see them.

-- It has one row.
CREATE TABLE jobstream.settings (
  -- Part of each broker's name, so that two databases can share sidecars and gateways.
  installation text NOT NULL DEFAULT left(gen_random_uuid()::text, 8),
  -- Fixed for good: a job that changed its partition could run twice.
  partitions integer NOT NULL,
  -- Keep it equal to the sidecars' --max-job-bytes.
  max_job_bytes integer NOT NULL DEFAULT 4 * 1024 * 1024
);
INSERT INTO jobstream.settings (partitions) VALUES (current_setting('jobstream.partitions')::integer);

-- A pod's lease on all the partitions that it holds. Renewing it leaves their rows alone, which every write locks.
CREATE TABLE jobstream.activators (
  id uuid PRIMARY KEY,
  name text NOT NULL,
  expires_at timestamptz NOT NULL,
  joined_at timestamptz NOT NULL DEFAULT now(),
  -- When it came back from its last gap in renewals.
  resumed_at timestamptz NOT NULL DEFAULT '-infinity'
);

CREATE TABLE jobstream.partitions (
  number integer PRIMARY KEY,
  holder uuid,
  term bigint NOT NULL DEFAULT 0
);
INSERT INTO jobstream.partitions (number) SELECT generate_series(0, partitions - 1) FROM jobstream.settings;

CREATE SEQUENCE jobstream.job_ids;

-- A row is written when its job is enqueued, fails or reports progress, and is deleted when the job ends. Offering or
-- running a job writes nothing.
CREATE TABLE jobstream.pending_jobs (
  id bigint PRIMARY KEY,
  -- The transaction that made this run. Activators find new runs by it, since IDs and times are not in commit order.
  xid xid8 NOT NULL DEFAULT pg_current_xact_id(),
  created_at timestamptz NOT NULL DEFAULT now(),
  run_at timestamptz NOT NULL,
  -- Equal to run_at if that was in the future. Other jobs are due whatever the clock does.
  due_at timestamptz NOT NULL DEFAULT '-infinity',
  partition integer NOT NULL,
  -- The protocol's run. It starts at random, so that after a restore from a backup no old result can answer a new job
  -- that has the same ID.
  run integer NOT NULL DEFAULT 1 + floor(random() * 2147483647),
  attempts integer NOT NULL DEFAULT 0,
  max_attempts integer NOT NULL,
  priority integer NOT NULL,
  concurrency_limit integer NOT NULL,
  -- Of the variables and headers as text, so that a read can stop at a size without unpacking them.
  size_bytes integer NOT NULL,
  -- The order of jobs: most urgent first, then by time and ID. It is one column because an index scan does not stop
  -- at the upper bound of a row comparison. A time before 2000 would be negative.
  sort_key bytea NOT NULL GENERATED ALWAYS AS (
    int4send(priority # 2147483647) || timestamptz_send(greatest(run_at, '2000-01-01 00:00+00')) || int8send(id)
  ) STORED,
  job_type text COLLATE "C" NOT NULL,
  tenant text COLLATE "C" NOT NULL,
  concurrency_key text COLLATE "C",
  idempotency_key text COLLATE "C",
  headers jsonb NOT NULL,
  variables jsonb NOT NULL,
  -- MessagePack, so that a worker gets back exactly what it reported.
  checkpoint bytea,
  error text,
  error_code text
-- Every row dies young, so vacuum early. Truncating would lock producers out, for room that is soon needed again.
) WITH (autovacuum_vacuum_scale_factor = 0.05, vacuum_truncate = false);

CREATE INDEX pending_jobs_by_lane ON jobstream.pending_jobs (job_type, tenant, sort_key, due_at);
CREATE INDEX pending_jobs_by_concurrency_key
  ON jobstream.pending_jobs (job_type, tenant, concurrency_key, sort_key, due_at) WHERE concurrency_key IS NOT NULL;
CREATE INDEX pending_jobs_by_xid ON jobstream.pending_jobs (xid);
CREATE INDEX pending_jobs_by_due_at ON jobstream.pending_jobs (due_at) WHERE due_at > '-infinity';

CREATE TABLE jobstream.finished_jobs (
  id bigint PRIMARY KEY,
  created_at timestamptz NOT NULL,
  run_at timestamptz NOT NULL,
  finished_at timestamptz NOT NULL DEFAULT now(),
  partition integer NOT NULL,
  run integer NOT NULL,
  attempts integer NOT NULL,
  max_attempts integer NOT NULL,
  priority integer NOT NULL,
  concurrency_limit integer NOT NULL,
  size_bytes integer NOT NULL,
  state text NOT NULL,
  job_type text COLLATE "C" NOT NULL,
  tenant text COLLATE "C" NOT NULL,
  concurrency_key text COLLATE "C",
  idempotency_key text COLLATE "C",
  headers jsonb NOT NULL,
  variables jsonb NOT NULL,
  checkpoint bytea,
  error text,
  error_code text,
  result jsonb
);

CREATE INDEX finished_jobs_by_age ON jobstream.finished_jobs (finished_at);
CREATE INDEX finished_jobs_dead ON jobstream.finished_jobs (job_type) WHERE state = 'dead';

-- A key lasts as long as its job's row, in whichever table that is.
CREATE TABLE jobstream.idempotency_keys (
  job_type text COLLATE "C",
  tenant text COLLATE "C",
  idempotency_key text COLLATE "C",
  job_id bigint NOT NULL,
  PRIMARY KEY (job_type, tenant, idempotency_key)
);

-- Cancelled jobs whose sidecar has not been told yet.
CREATE TABLE jobstream.cancellations (
  partition integer,
  job_id bigint,
  PRIMARY KEY (partition, job_id)
);

-- The protocol's pauses, rates and cordons. A lifted one stays, or an older copy in some sidecar could bring it back.
CREATE TABLE jobstream.controls (
  kind text,
  name text COLLATE "C",
  lifted boolean NOT NULL,
  per_second double precision NOT NULL,
  until_unix_ms bigint NOT NULL,
  set_at_unix_ms bigint NOT NULL,
  set_by text NOT NULL,
  PRIMARY KEY (kind, name)
);

CREATE VIEW jobstream.jobs AS
  SELECT id, job_type, 'pending' AS state, attempts, NULL::jsonb AS result, error, error_code, tenant, variables,
         headers, priority, concurrency_key, concurrency_limit, max_attempts, idempotency_key, created_at, run_at,
         NULL::timestamptz AS finished_at
  FROM jobstream.pending_jobs
  UNION ALL
  SELECT id, job_type, state, attempts, result, error, error_code, tenant, variables,
         headers, priority, concurrency_key, concurrency_limit, max_attempts, idempotency_key, created_at, run_at,
         finished_at
  FROM jobstream.finished_jobs;
