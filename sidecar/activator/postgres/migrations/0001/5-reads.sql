-- How an activator finds its jobs. A lane is the pending jobs of one type and tenant, in the order of their sort keys.

-- The lanes that come after the given one. It jumps from each to the next, however many jobs they have.
CREATE FUNCTION jobstream.lanes_after(last_type text, last_tenant text, max_lanes bigint)
RETURNS TABLE (job_type text, tenant text) LANGUAGE plpgsql STABLE AS $$
BEGIN
  FOR found_lanes IN 1..max_lanes LOOP
    SELECT job.job_type, job.tenant INTO job_type, tenant FROM jobstream.pending_jobs AS job
    WHERE (job.job_type, job.tenant) > (last_type, last_tenant) ORDER BY job.job_type, job.tenant LIMIT 1;
    EXIT WHEN NOT FOUND;
    RETURN NEXT;
    last_type := job_type;
    last_tenant := tenant;
  END LOOP;
END $$;

-- The jobs that were not ready for an earlier poll and are now: their transaction has committed since its snapshot, or
-- their time has come since its start. A transaction that stays open is not looked into, and delays no other. The first
-- small ones come with their variables, which saves them the round trip of a read.
CREATE FUNCTION jobstream.newly_due_jobs(numbers bigint[], last_snapshot pg_snapshot, last_time timestamptz, max_jobs bigint)
RETURNS TABLE (
  sort_key bytea, id bigint, partition integer, run integer, attempts integer, max_attempts integer,
  concurrency_key text, concurrency_limit integer, checkpoint bytea, headers text, variables text,
  job_type text, tenant text
) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
  max_whole_jobs CONSTANT integer := 64;
  max_whole_job_bytes CONSTANT integer := 8192;
  snapshot CONSTANT pg_snapshot := pg_current_snapshot();
BEGIN
  RETURN QUERY
  WITH changed AS (
    (SELECT * FROM jobstream.pending_jobs
     WHERE xid >= pg_snapshot_xmax(last_snapshot) AND xid < pg_snapshot_xmax(snapshot) ORDER BY xid OFFSET 0)
    UNION ALL
    (SELECT * FROM jobstream.pending_jobs
     WHERE xid = ANY (ARRAY(SELECT was_open FROM pg_snapshot_xip(last_snapshot) AS was_open
                            WHERE pg_visible_in_snapshot(was_open, snapshot))) ORDER BY xid OFFSET 0)
    UNION ALL
    (SELECT * FROM jobstream.pending_jobs
     WHERE due_at > '-infinity' AND due_at > last_time AND due_at <= now() ORDER BY due_at OFFSET 0)
  ), due AS (
    SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) <= max_whole_jobs
              AND size_bytes <= max_whole_job_bytes AND checkpoint IS NULL AS is_whole
    FROM changed WHERE partition = ANY (numbers) AND due_at <= now()
    LIMIT max_jobs
  )
  SELECT sort_key, id, partition, run, attempts, max_attempts, concurrency_key::text, concurrency_limit, NULL::bytea,
         CASE WHEN is_whole THEN headers::text END, CASE WHEN is_whole THEN variables::text END,
         job_type::text, tenant::text
  FROM due ORDER BY sort_key;
END $$;

CREATE FUNCTION jobstream.untold_cancellations(numbers bigint[], max_jobs bigint)
RETURNS SETOF jobstream.cancellations LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN QUERY SELECT * FROM jobstream.cancellations WHERE partition = ANY (numbers) ORDER BY partition LIMIT max_jobs;
END $$;

-- The due jobs of a lane from one sort key to another: those of `only_key`, or else all but those of `skipped_keys`.
-- If it stops short for their size, or for the number of rows that it has passed over, the row at which to go on has
-- no variables.
CREATE FUNCTION jobstream.read_lane(
  numbers bigint[], of_type text, of_tenant text, only_key text, skipped_keys text[],
  first_key bytea, last_key bytea, due_by timestamptz, max_jobs bigint, max_bytes bigint
) RETURNS TABLE (
  sort_key bytea, id bigint, partition integer, run integer, attempts integer, max_attempts integer,
  concurrency_key text, concurrency_limit integer, checkpoint bytea, headers text, variables text
) LANGUAGE plpgsql STABLE AS $$
#variable_conflict use_column
DECLARE
  max_scanned CONSTANT integer := 20000;
BEGIN
  RETURN QUERY
  WITH lane AS (
    (SELECT * FROM jobstream.pending_jobs
     WHERE only_key IS NULL AND job_type = of_type AND tenant = of_tenant
       AND sort_key BETWEEN first_key AND last_key AND due_at <= due_by
     ORDER BY sort_key LIMIT max_scanned)
    UNION ALL
    (SELECT * FROM jobstream.pending_jobs
     WHERE only_key IS NOT NULL AND job_type = of_type AND tenant = of_tenant AND concurrency_key = only_key
       AND sort_key BETWEEN first_key AND last_key AND due_at <= due_by
     ORDER BY sort_key LIMIT max_scanned)
  ), scanned AS (
    SELECT *, row_number() OVER (ROWS UNBOUNDED PRECEDING) = max_scanned AS is_last FROM lane
  ), wanted AS (
    SELECT * FROM scanned
    WHERE is_last
       OR partition = ANY (numbers) AND (concurrency_key IS NULL OR concurrency_key NOT IN (SELECT unnest(skipped_keys)))
    LIMIT max_jobs
  ), measured AS (
    SELECT *, NOT is_last AND sum(size_bytes) OVER (ROWS UNBOUNDED PRECEDING) - size_bytes < max_bytes AS fits FROM wanted
  )
  SELECT sort_key, id, partition, run, attempts, max_attempts, concurrency_key::text, concurrency_limit,
         CASE WHEN fits THEN checkpoint END, CASE WHEN fits THEN headers::text END, CASE WHEN fits THEN variables::text END
  FROM measured;
END $$;

-- For the metrics. A type's jobs are counted up to a limit, and past it estimated from a sample of the table's pages.
CREATE FUNCTION jobstream.count_backlog(max_types bigint)
RETURNS TABLE (job_type text, due bigint, scheduled bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
  max_counted CONSTANT integer := 100000;
  sampled_bytes CONSTANT float8 := 16 * 1024 * 1024;
  sampled_share CONSTANT float8 := sampled_bytes / greatest(pg_relation_size('jobstream.pending_jobs'), sampled_bytes);
  last_type text := '';
BEGIN
  FOR found_types IN 1..max_types LOOP
    SELECT job.job_type INTO job_type FROM jobstream.pending_jobs AS job
    WHERE job.job_type > last_type ORDER BY job.job_type LIMIT 1;
    EXIT WHEN NOT FOUND;
    last_type := job_type;
    SELECT count(*) FILTER (WHERE due_at <= now()), count(*) FILTER (WHERE due_at > now()) INTO due, scheduled
    FROM (SELECT due_at FROM jobstream.pending_jobs AS job WHERE job.job_type = last_type
          ORDER BY job.tenant, job.sort_key LIMIT max_counted + 1) AS counted;
    IF due + scheduled > max_counted THEN
      -- A few due jobs may lie behind all those scheduled ones, and a sample would miss them.
      IF scheduled > 0 THEN
        SELECT count(*) INTO due
        FROM (SELECT FROM jobstream.pending_jobs AS job WHERE job.job_type = last_type AND due_at <= now()
              ORDER BY job.tenant, job.sort_key LIMIT max_counted + 1) AS counted;
      END IF;
      SELECT CASE WHEN due <= max_counted THEN due
                  ELSE greatest(due, count(*) FILTER (WHERE due_at <= now()) / sampled_share) END,
             greatest(scheduled, count(*) FILTER (WHERE due_at > now()) / sampled_share) INTO due, scheduled
      FROM jobstream.pending_jobs AS job TABLESAMPLE SYSTEM (100 * sampled_share) WHERE job.job_type = last_type;
    END IF;
    RETURN NEXT;
  END LOOP;
END $$;
