-- What an activator writes. None of it waits for a job's row, which an application's open transaction may have locked.

-- Stores what became of some runs. `states` has each job's next state, and `delays_ms` the back-off of those that stay
-- pending. It returns the IDs of the runs that are still to be stored, because their row was locked or their term is
-- over. A run that is gone was stored before, or cancelled, so the call is safe to repeat.
CREATE FUNCTION jobstream.store_outcomes(
  activator uuid, numbers bigint[], terms bigint[], keeps_rows boolean, ids bigint[], runs bigint[], states text[],
  results jsonb[], errors text[], error_codes text[], checkpoints bytea[], delays_ms bigint[]
) RETURNS SETOF bigint LANGUAGE plpgsql AS $$
DECLARE
  held CONSTANT integer[] := jobstream.lock_terms(activator, numbers, terms);
  finished_count bigint;
  retried_count bigint := 0;
BEGIN
  IF keeps_rows THEN
    WITH finished AS (
      DELETE FROM jobstream.pending_jobs AS job
      USING unnest(ids, runs, states, results, errors, error_codes, checkpoints)
        AS outcome (id, run, state, result, error, error_code, checkpoint)
      WHERE outcome.state <> 'pending' AND job.ctid = (
        SELECT ctid FROM jobstream.pending_jobs
        WHERE id = outcome.id AND run = outcome.run AND partition = ANY (held) FOR UPDATE SKIP LOCKED
      )
      RETURNING job.id, job.created_at, job.run_at, now(), job.partition, job.run,
        job.attempts + (outcome.state <> 'cancelled')::integer, job.max_attempts, job.priority, job.concurrency_limit,
        job.size_bytes, outcome.state, job.job_type, job.tenant, job.concurrency_key, job.idempotency_key, job.headers,
        job.variables, CASE outcome.state WHEN 'dead' THEN coalesce(outcome.checkpoint, job.checkpoint) END,
        coalesce(outcome.error, job.error),
        CASE WHEN outcome.error IS NULL THEN job.error_code ELSE outcome.error_code END, outcome.result
    )
    INSERT INTO jobstream.finished_jobs SELECT * FROM finished;
    GET DIAGNOSTICS finished_count = ROW_COUNT;
  ELSE
    WITH finished AS (
      DELETE FROM jobstream.pending_jobs AS job USING unnest(ids, runs, states) AS outcome (id, run, state)
      WHERE outcome.state <> 'pending' AND job.ctid = (
        SELECT ctid FROM jobstream.pending_jobs
        WHERE id = outcome.id AND run = outcome.run AND partition = ANY (held) FOR UPDATE SKIP LOCKED
      )
      RETURNING job.job_type, job.tenant, job.idempotency_key
    )
    SELECT count(*), count(jobstream.free_idempotency_key(job_type, tenant, idempotency_key))
                       FILTER (WHERE idempotency_key IS NOT NULL)
    INTO finished_count FROM finished;
  END IF;

  IF 'pending' = ANY (states) THEN
    UPDATE jobstream.pending_jobs AS job
    SET xid = pg_current_xact_id(), run = jobstream.next_run(job.run), attempts = job.attempts + 1,
        run_at = locked.due_at, due_at = locked.due_at, error = locked.error, error_code = locked.error_code,
        checkpoint = coalesce(locked.checkpoint, job.checkpoint)
    FROM (
      SELECT outcome.*, now() + outcome.delay_ms * interval '1 ms' AS due_at, job.ctid AS row_id
      FROM unnest(ids, runs, states, errors, error_codes, checkpoints, delays_ms)
        AS outcome (id, run, state, error, error_code, checkpoint, delay_ms)
      CROSS JOIN LATERAL (
        SELECT ctid FROM jobstream.pending_jobs
        WHERE id = outcome.id AND run = outcome.run AND partition = ANY (held) FOR UPDATE SKIP LOCKED
      ) AS job
      WHERE outcome.state = 'pending'
    ) AS locked
    WHERE job.ctid = locked.row_id;
    GET DIAGNOSTICS retried_count = ROW_COUNT;
  END IF;

  IF finished_count + retried_count = cardinality(ids) THEN RETURN; END IF;
  DELETE FROM jobstream.cancellations WHERE partition = ANY (held) AND job_id = ANY (ids);
  RETURN QUERY
  SELECT outcome.id FROM unnest(ids, runs) AS outcome (id, run)
  WHERE outcome.run = (SELECT run FROM jobstream.pending_jobs WHERE id = outcome.id);
END $$;

CREATE FUNCTION jobstream.store_checkpoints(
  activator uuid, numbers bigint[], terms bigint[], ids bigint[], runs bigint[], checkpoints bytea[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  held CONSTANT integer[] := jobstream.lock_terms(activator, numbers, terms);
BEGIN
  UPDATE jobstream.pending_jobs AS job SET checkpoint = progress.checkpoint
  FROM unnest(ids, runs, checkpoints) AS progress (id, run, checkpoint)
  CROSS JOIN LATERAL (
    SELECT ctid AS row_id FROM jobstream.pending_jobs
    WHERE id = progress.id AND run = progress.run AND partition = ANY (held) FOR UPDATE SKIP LOCKED
  ) AS locked
  WHERE job.ctid = locked.row_id;
END $$;

-- A control belongs to no partition, so it needs no fence: as at a sidecar, the one that was set later counts.
CREATE FUNCTION jobstream.store_control(
  kind text, name text, lifted boolean, per_second float8, until_unix_ms bigint, set_at_unix_ms bigint, set_by text
) RETURNS void LANGUAGE sql AS $$
  INSERT INTO jobstream.controls AS stored VALUES (kind, name, lifted, per_second, until_unix_ms, set_at_unix_ms, set_by)
  ON CONFLICT ON CONSTRAINT controls_pkey DO UPDATE
  SET (lifted, per_second, until_unix_ms, set_at_unix_ms, set_by) =
      (excluded.lifted, excluded.per_second, excluded.until_unix_ms, excluded.set_at_unix_ms, excluded.set_by)
  WHERE excluded.set_at_unix_ms > stored.set_at_unix_ms
$$;

CREATE FUNCTION jobstream.free_idempotency_key(of_type text, of_tenant text, key text) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM jobstream.idempotency_keys WHERE job_type = of_type AND tenant = of_tenant AND idempotency_key = key;
  RETURN FOUND;
END $$;

-- Removes some finished jobs that are past their retention, and returns how many. The holder of partition 0 does this
-- for all, and any other pod's call does nothing.
CREATE FUNCTION jobstream.remove_old_jobs(activator uuid, retention_ms bigint, max_jobs bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  removed_count bigint;
BEGIN
  PERFORM FROM jobstream.partitions WHERE number = 0 AND holder = activator FOR SHARE SKIP LOCKED;
  IF NOT FOUND THEN RETURN 0; END IF;
  WITH removed AS (
    DELETE FROM jobstream.finished_jobs WHERE ctid = ANY (ARRAY(
      SELECT ctid FROM jobstream.finished_jobs WHERE finished_at < now() - retention_ms * interval '1 ms'
      ORDER BY finished_at LIMIT max_jobs FOR UPDATE SKIP LOCKED
    ))
    RETURNING job_type, tenant, idempotency_key
  )
  SELECT count(*), count(jobstream.free_idempotency_key(job_type, tenant, idempotency_key))
                     FILTER (WHERE idempotency_key IS NOT NULL)
  INTO removed_count FROM removed;
  RETURN removed_count;
END $$;
