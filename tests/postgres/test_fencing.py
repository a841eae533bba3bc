"""Every read and write is fenced by its term, and a result is confirmed only after its commit."""

import signal

import pytest
from support.lab import until
from support.postgres_proxies import Dam, Deaf, Stall
from support.postgres_site import wait_until_even

FLAGS = ("--partition-lease", "2s", "--session-timeout", "1m")
ROWS = "SELECT job::text FROM jobstream.pending_jobs job ORDER BY id"


def report(worker, jobs):
    """A result, a failure, a last failure and a checkpoint."""
    completed, retried, dead, running = sorted(jobs, key=lambda job: job["key"])
    worker.ok("progress", jobs=[{"lease": running["lease"], "variables": {"by": "stale"}}])
    worker.complete(completed, variables={"by": "stale"})
    worker.fail(retried, dead, error="stale")


@pytest.mark.parametrize("fault", ["pause", "late packets"])
def test_a_pod_that_lost_its_partition_writes_nothing(lab, ordered_site, fault):
    site = ordered_site
    dam = lab.enter_context(Dam(site.database))
    lab.callback(dam.is_open.set)
    old = site.pod(*FLAGS, url=dam.url + "?application_name=old")
    keys = site.enqueue_many(4, "'t', max_attempts => CASE n WHEN 3 THEN 1 ELSE 9 END")
    stale_worker = site.worker(old, capacity=4)
    stale_jobs = stale_worker.take_jobs(4)
    rows = site.rows(ROWS)

    old.signal(signal.SIGSTOP) if fault == "pause" else dam.is_open.clear()
    report(stale_worker, stale_jobs)
    worker = site.worker(site.pod("--partition-lease", "1m"))
    jobs = worker.take_jobs(4)
    # The pod that came first gets an odd partition back, and may then rightly store those results under a new term.
    site.rows(
        "UPDATE jobstream.activators SET joined_at = '2001-01-01' WHERE id = (SELECT holder FROM jobstream.partitions)"
    )
    old.signal(signal.SIGCONT)
    dam.is_open.set()
    until(lambda: old.partitions() == 0 and old.get("/readyz")[0] == 200)
    old.stop()
    until(lambda: not site.rows("SELECT 1 FROM pg_stat_activity WHERE application_name = 'old'"))

    assert site.rows(ROWS) == rows
    stale_worker.arrived()
    assert stale_worker.stored == set()
    worker.complete(*jobs, variables={"by": "holder"})
    for key in keys:
        site.wait_for(key, state="completed", attempts=1, result={"by": "holder"}, error=None)


@pytest.mark.parametrize("job_bytes", [1, 100_000], ids=["polled", "read"])
def test_a_pod_that_has_not_heard_of_its_loss_offers_no_new_job(ordered_site, job_bytes):
    site = ordered_site
    pod = site.pod()
    site.pass_a_job_through(pod)
    obstacle = site.transaction()
    obstacle.execute("SELECT FROM jobstream.activators FOR UPDATE")
    site.rows("UPDATE jobstream.partitions SET term = term + 1")
    key = site.enqueue(variables={"v": "x" * job_bytes})

    query_times = set()
    last_query = """SELECT max(query_start) FROM pg_stat_activity
                    WHERE datname = current_database() AND application_name = 'jobstream-postgres'"""
    until(lambda: query_times.add(site.value(last_query)) or len(query_times) > 10)
    assert not site.is_offered(pod, key)
    obstacle.rollback()
    until(lambda: site.is_offered(pod, key))


def hold_commits(site):
    """A transaction that finishes a job does its work, and then waits in its commit until the returned one ends."""
    site.rows(
        """CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON jobstream.finished_jobs INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION wait_for_test()"""
    )
    holder = site.transaction()
    holder.execute("SELECT pg_advisory_xact_lock(7)")
    return holder


def break_waiting_commit(site):
    until(site.blocked_sessions)
    site.rows(
        """SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
           WHERE datname = current_database() AND wait_event = 'advisory'"""
    )


def test_a_result_is_confirmed_only_after_its_commit(site):
    holder = hold_commits(site)
    worker, key = site.worker(site.pod()), site.enqueue()
    job = worker.take()
    assert worker.complete(job, variables={"n": 1})["unconfirmed"] == [job["lease"]]
    break_waiting_commit(site)
    until(site.blocked_sessions)
    worker.arrived()
    worker.receive_push()
    assert worker.stored == set() and site.job(key).state == "pending"
    holder.rollback()
    worker.wait_for_confirmation(job)
    assert (site.job(key).result, site.job(key).attempts, worker.arrived()) == ({"n": 1}, 1, [])


def test_a_result_outlives_a_pod_that_dies_before_the_commit(site):
    holder = hold_commits(site)
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars).open_all()
    old = site.pod("--partition-lease", "2s", sidecar=sidecars[0])
    wait_until_even(old)
    key = site.enqueue(variables={"n": 1})
    until(site.blocked_sessions)
    old.kill()
    old.sidecar.kill()
    break_waiting_commit(site)
    holder.rollback()
    assert site.job(key).state == "pending"
    site.pod(sidecar=sidecars[1])
    site.wait_for(key, state="completed", attempts=1, result={"n": 1})
    assert worker.starts() == [key]


def test_a_failure_counts_once_although_the_answer_to_its_commit_is_lost(lab, site):
    proxy = lab.enter_context(Deaf(site.database, b"the first failure"))
    worker = site.worker(site.pod("--retry-delay", "10ms", url=proxy.url))
    key = site.enqueue(max_attempts=2)
    worker.fail(worker.take(), error="the first failure")
    worker.finish(1)
    site.wait_for(key, state="completed", attempts=2)
    assert proxy.has_lost


def test_a_pod_that_freezes_inside_a_transaction_loses_its_partitions(lab, ordered_site):
    site = ordered_site
    proxy = lab.enter_context(Stall(site.database, b"the stale result"))
    old = site.pod(*FLAGS, url=proxy.url)
    stale_worker, key = site.worker(old), site.enqueue()
    stale_worker.complete(stale_worker.take(), variables={"by": "the stale result"})
    until(lambda: proxy.has_stalled)
    old.signal(signal.SIGSTOP)
    new = site.pod(*FLAGS)
    until(new.partitions)
    site.worker(new).finish(1)
    site.wait_for(key, state="completed", attempts=1)
