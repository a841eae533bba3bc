-- What applications call. These run with their owner's rights, so a producer needs no grant on any table.

-- Tells the activators to look now, rather than at their next poll. PostgreSQL commits transactions that notify one at
-- a time, so of those that began within the same 10 ms and overlap, only one does. Activators look again soon after.
CREATE FUNCTION jobstream.hint() RETURNS boolean LANGUAGE sql
RETURN CASE
  WHEN pg_try_advisory_xact_lock(hashtext('jobstream.hint'), (date_part('epoch', now()) * 100)::bigint::bit(31)::integer)
  THEN pg_notify('jobstream', 'jobs') IS NOT NULL
END;

-- Returns the ID of the job that has the key: `new_id`, unless an earlier job has it.
CREATE FUNCTION jobstream.claim_idempotency_key(of_type text, of_tenant text, key text, new_id bigint)
RETURNS bigint LANGUAGE plpgsql SET enable_seqscan = off AS $$
DECLARE
  earlier_id bigint;
BEGIN
  -- The earlier job may be removed between the two statements.
  LOOP
    INSERT INTO jobstream.idempotency_keys VALUES (of_type, of_tenant, key, new_id) ON CONFLICT DO NOTHING;
    IF FOUND THEN RETURN new_id; END IF;
    SELECT job_id INTO earlier_id FROM jobstream.idempotency_keys
    WHERE job_type = of_type AND tenant = of_tenant AND idempotency_key = key;
    IF FOUND THEN RETURN earlier_id; END IF;
  END LOOP;
END $$;

CREATE FUNCTION jobstream.enqueue(
  job_type text,
  variables jsonb DEFAULT '{}',
  tenant text DEFAULT '<default>',
  headers jsonb DEFAULT '{}',
  priority integer DEFAULT 0,
  concurrency_key text DEFAULT NULL,
  concurrency_limit integer DEFAULT 1,
  run_at timestamptz DEFAULT NULL,
  max_attempts integer DEFAULT 20,
  idempotency_key text DEFAULT NULL
) RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  settings jobstream.settings;
  enqueued_at timestamptz := clock_timestamp();
  size_bytes integer;
  new_id bigint;
  key_holder_id bigint;
  -- An assignment costs far less than a PERFORM.
  has_hinted boolean;
BEGIN
  -- As in the protocol, NULL is the same as absent.
  variables := coalesce(variables, '{}');
  tenant := coalesce(tenant, '<default>');
  headers := coalesce(headers, '{}');
  priority := coalesce(priority, 0);
  concurrency_limit := coalesce(concurrency_limit, 1);
  run_at := coalesce(run_at, enqueued_at);
  max_attempts := coalesce(max_attempts, 20);

  IF NOT jobstream.is_plain_label(job_type) THEN PERFORM jobstream.check_label('job_type', job_type); END IF;
  IF NOT jobstream.is_plain_label(tenant) THEN PERFORM jobstream.check_label('tenant', tenant); END IF;
  IF concurrency_key IS NOT NULL AND NOT jobstream.is_plain_label(concurrency_key) THEN
    PERFORM jobstream.check_label('concurrency_key', concurrency_key);
  END IF;
  IF idempotency_key IS NOT NULL AND NOT jobstream.is_plain_label(idempotency_key) THEN
    PERFORM jobstream.check_label('idempotency_key', idempotency_key);
  END IF;
  IF concurrency_limit < 1 THEN
    PERFORM jobstream.refuse('concurrency_limit must be at least 1');
  ELSIF concurrency_limit > 1 AND concurrency_key IS NULL THEN
    PERFORM jobstream.refuse('concurrency_limit needs a concurrency_key');
  ELSIF max_attempts < 1 THEN
    PERFORM jobstream.refuse('max_attempts must be at least 1');
  ELSIF NOT isfinite(run_at) THEN
    PERFORM jobstream.refuse('run_at must be finite');
  END IF;
  size_bytes := jobstream.check_map('variables', variables)
                + CASE WHEN headers = '{}' THEN 2 ELSE jobstream.check_map('headers', headers) END;
  SELECT * INTO STRICT settings FROM jobstream.settings;
  -- MessagePack is never twice as long as the text, and the other fields have under 1 KiB.
  IF size_bytes > (settings.max_job_bytes - 1024) / 2 THEN
    PERFORM jobstream.check_size(variables, headers, concat(job_type, tenant, concurrency_key), settings.max_job_bytes);
  END IF;

  new_id := nextval('jobstream.job_ids');
  IF idempotency_key IS NOT NULL THEN
    key_holder_id := jobstream.claim_idempotency_key(job_type, tenant, idempotency_key, new_id);
    IF key_holder_id <> new_id THEN RETURN key_holder_id; END IF;
  END IF;
  INSERT INTO jobstream.pending_jobs (
    id, partition, run_at, due_at, max_attempts, priority, concurrency_limit, size_bytes,
    job_type, tenant, concurrency_key, idempotency_key, headers, variables
  ) VALUES (
    -- Hash partitioning uses this hash too, so no upgrade of PostgreSQL changes it.
    new_id, abs(coalesce(hashtextextended(concurrency_key COLLATE "C", 0), new_id) % settings.partitions),
    run_at, CASE WHEN run_at > enqueued_at THEN run_at ELSE '-infinity' END, max_attempts, priority, concurrency_limit,
    size_bytes, job_type, tenant, concurrency_key, idempotency_key, headers, variables
  );
  has_hinted := jobstream.hint();
  RETURN new_id;
END $$;

CREATE FUNCTION jobstream.cancel(id bigint) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  job jobstream.pending_jobs;
BEGIN
  DELETE FROM jobstream.pending_jobs AS pending WHERE pending.id = cancel.id RETURNING * INTO job;
  IF NOT FOUND THEN RETURN false; END IF;
  INSERT INTO jobstream.finished_jobs VALUES (
    job.id, job.created_at, job.run_at, clock_timestamp(), job.partition, job.run, job.attempts, job.max_attempts,
    job.priority, job.concurrency_limit, job.size_bytes, 'cancelled', job.job_type, job.tenant, job.concurrency_key,
    job.idempotency_key, job.headers, job.variables, NULL, job.error, job.error_code, NULL
  );
  INSERT INTO jobstream.cancellations VALUES (job.partition, job.id);
  PERFORM jobstream.hint();
  RETURN true;
END $$;

CREATE FUNCTION jobstream.next_run(run integer) RETURNS integer LANGUAGE sql IMMUTABLE RETURN run % 2147483647 + 1;

CREATE FUNCTION jobstream.retry(id bigint) RETURNS boolean LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
  job jobstream.finished_jobs;
BEGIN
  -- With the state in the query, the planner could walk the index of all dead jobs.
  SELECT * INTO job FROM jobstream.finished_jobs AS finished WHERE finished.id = retry.id FOR UPDATE;
  IF job.state IS DISTINCT FROM 'dead' THEN RETURN false; END IF;
  DELETE FROM jobstream.finished_jobs AS finished WHERE finished.id = job.id;
  INSERT INTO jobstream.pending_jobs (
    id, created_at, run_at, partition, run, max_attempts, priority, concurrency_limit, size_bytes,
    job_type, tenant, concurrency_key, idempotency_key, headers, variables, checkpoint, error, error_code
  ) VALUES (
    job.id, job.created_at, clock_timestamp(), job.partition, jobstream.next_run(job.run), job.max_attempts,
    job.priority, job.concurrency_limit, job.size_bytes, job.job_type, job.tenant, job.concurrency_key,
    job.idempotency_key, job.headers, job.variables, job.checkpoint, job.error, job.error_code
  );
  PERFORM jobstream.hint();
  RETURN true;
END $$;

REVOKE EXECUTE ON FUNCTION jobstream.enqueue, jobstream.cancel, jobstream.retry FROM PUBLIC;
