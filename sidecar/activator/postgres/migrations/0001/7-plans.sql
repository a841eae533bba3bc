-- A queue goes from empty to millions of rows faster than its statistics do, and a plan that was cached for the empty
-- table would then scan all of it. So these functions leave the planner only the indexes that they are written for.
-- Settings of a function, unlike those of a session, also hold behind PgBouncer.
DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY ARRAY[
    'lanes_after', 'newly_due_jobs', 'untold_cancellations', 'read_lane', 'count_backlog',
    'store_outcomes', 'store_checkpoints', 'remove_old_jobs'
  ] LOOP
    EXECUTE format(
      'ALTER FUNCTION jobstream.%I SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off '
      'SET enable_hashjoin = off SET enable_mergejoin = off SET max_parallel_workers_per_gather = 0 SET jit = off '
      'SET plan_cache_mode = force_generic_plan', name);
  END LOOP;
END $$;
