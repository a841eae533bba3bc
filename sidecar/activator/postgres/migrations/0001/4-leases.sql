-- How pods share the partitions. Only the database's clock counts.

-- Gives up those of `numbers` that the activator holds, and tells the other pods.
CREATE FUNCTION jobstream.release_partitions(activator uuid, numbers bigint[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  UPDATE jobstream.partitions SET holder = NULL WHERE holder = activator AND number = ANY (numbers);
  IF FOUND THEN PERFORM pg_notify('jobstream', 'partitions'); END IF;
END $$;

CREATE FUNCTION jobstream.leave(activator uuid) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM jobstream.release_partitions(activator, ARRAY(SELECT number::bigint FROM jobstream.partitions));
  DELETE FROM jobstream.activators WHERE id = activator;
END $$;

-- Renews a lease, takes or releases partitions until the activator has its share, and returns those that it holds.
-- `dropped` are partitions that it can serve again only under a new term. One that `is_early` gets a lease only if no
-- other pod has one.
CREATE FUNCTION jobstream.renew_lease(
  activator uuid, activator_name text, lease_ms bigint, dropped bigint[], is_early boolean
) RETURNS SETOF jobstream.partitions LANGUAGE plpgsql AS $$
DECLARE
  lease CONSTANT interval := lease_ms * interval '1 ms';
  expired uuid[];
  back_since timestamptz;
  share integer;
  held bigint[];
BEGIN
  IF is_early AND NOT EXISTS (SELECT FROM jobstream.activators WHERE id = activator)
     AND EXISTS (SELECT FROM jobstream.activators WHERE expires_at >= now()) THEN
    RETURN;
  END IF;
  INSERT INTO jobstream.activators AS own (id, name, expires_at) VALUES (activator, activator_name, now() + lease)
  ON CONFLICT (id) DO UPDATE SET
    expires_at = excluded.expires_at,
    resumed_at = CASE WHEN own.expires_at < now() + lease / 2 THEN now() ELSE own.resumed_at END
  RETURNING resumed_at INTO back_since;
  -- After an outage of the database every lease has run out. The first pod that is back leaves the others time.
  expired := ARRAY(SELECT id FROM jobstream.activators WHERE expires_at < now() AND back_since < now() - lease / 3);

  -- The pods that came first get the remainder.
  SELECT (settings.partitions + live.pods - live.place) / live.pods INTO share
  FROM jobstream.settings, (
    SELECT id, row_number() OVER (ORDER BY joined_at, id) AS place, count(*) OVER () AS pods
    FROM jobstream.activators WHERE id <> ALL (expired)
  ) AS live
  WHERE live.id = activator;

  held := ARRAY(SELECT number FROM jobstream.partitions WHERE holder = activator AND number <> ALL (dropped) ORDER BY 1);
  PERFORM jobstream.release_partitions(activator, dropped || held[share + 1:]);
  WITH free AS MATERIALIZED (
    SELECT number FROM jobstream.partitions WHERE holder IS NULL OR holder = ANY (expired)
    ORDER BY number LIMIT greatest(share - cardinality(held), 0) FOR UPDATE SKIP LOCKED
  )
  -- Gateways remember terms. With the time in it, a term still rises after a restore from a backup.
  UPDATE jobstream.partitions AS taken
  SET holder = activator,
      term = CASE term WHEN 0 THEN 1 ELSE greatest(term + 1, (extract(epoch FROM now()) * 1000)::bigint) END
  FROM free WHERE taken.number = free.number;

  -- A row stays for long after its partitions have gone, since its pod may be taking new ones at this very moment.
  DELETE FROM jobstream.activators WHERE id IN (
    SELECT id FROM jobstream.activators
    WHERE id = ANY (expired) AND expires_at < now() - interval '1 hour'
      AND NOT EXISTS (SELECT FROM jobstream.partitions WHERE holder = id)
    FOR UPDATE SKIP LOCKED
  );
  RETURN QUERY SELECT * FROM jobstream.partitions WHERE holder = activator ORDER BY number;
END $$;

-- Whether all of these terms are current. An activator asks in the snapshot of each read, so it never sees a job that
-- was enqueued after another pod took over.
CREATE FUNCTION jobstream.holds(activator uuid, numbers bigint[], terms bigint[]) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN cardinality(numbers) = (
    SELECT count(*) FROM jobstream.partitions WHERE holder = activator AND term = terms[array_position(numbers, number)]
  );
END $$;

-- The fence of every write to a job: returns the partitions whose term is current, and keeps it so until the commit.
CREATE FUNCTION jobstream.lock_terms(activator uuid, numbers bigint[], terms bigint[]) RETURNS integer[]
LANGUAGE plpgsql AS $$
BEGIN
  RETURN ARRAY(
    SELECT number FROM jobstream.partitions WHERE holder = activator AND term = terms[array_position(numbers, number)]
    FOR SHARE SKIP LOCKED
  );
END $$;

-- A pod that dies or freezes just before its COMMIT arrives leaves a transaction that no timeout ends, and whose locks
-- would keep its partitions from moving. This ends those that are older than a lease, and returns how many.
CREATE FUNCTION jobstream.end_abandoned_transactions(lease_ms bigint) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
  waiting CONSTANT integer[] := ARRAY(
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND state = 'active' AND wait_event = 'ClientRead'
      AND xact_start < now() - lease_ms * interval '1 ms'
  );
BEGIN
  IF cardinality(waiting) = 0 THEN RETURN 0; END IF;
  RETURN (
    SELECT count(pg_terminate_backend(pid)) FROM (
      SELECT DISTINCT pid FROM pg_locks
      WHERE pid = ANY (waiting) AND relation = 'jobstream.partitions'::regclass AND mode <> 'AccessShareLock'
    ) AS abandoned
  );
END $$;
