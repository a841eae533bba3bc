"""`jobstream.cancel`."""

import pytest
from support.lab import until
from support.postgres_site import enqueue, wait_until_even


def waiting(pod):
    return sum(each["waiting"] for each in pod.sidecar.status()["job_types"])


def test_only_a_pending_job_is_cancelled_and_that_needs_no_pod(site):
    key, delayed, finished = site.enqueue(), site.enqueue(run_at="2999-01-01"), site.enqueue()
    assert [site.cancel(each) for each in (key, delayed, key, finished + 1)] == [True, True, False, False]
    job = site.job(key)
    assert (job.state, job.attempts) == ("cancelled", 0) and job.finished_at and not site.retry(key)
    worker = site.worker(site.pod())
    assert worker.finish(1)[0]["key"] == finished
    site.wait_for(finished, state="completed")
    assert not site.cancel(finished) and site.job(finished).state == "completed" and worker.arrived() == []


def test_a_job_that_waits_in_the_sidecar_is_taken_back(site):
    pod = site.pod()
    worker = site.worker(pod, capacity=0)
    cancelled, kept = site.enqueue_many(2)
    until(lambda: waiting(pod) == 2)
    assert site.cancel(cancelled)
    until(lambda: waiting(pod) == 1)
    assert worker.add_worker("t", 8).finish(1)[0]["key"] == kept
    until(lambda: pod.metric("postgres_jobs_in_flight") == 0)


def test_a_running_job_is_revoked_and_its_late_result_does_not_count(site):
    pod = site.pod()
    worker, key = site.worker(pod), site.enqueue()
    job = worker.take()
    assert site.cancel(key)
    worker.wait_for_revocation(job)
    worker.complete(job, variables={"late": True})
    site.pass_a_job_through(pod)
    site.wait_for(key, state="cancelled", result=None)


def test_a_cancel_that_races_with_the_result_tells_the_truth(site):
    pod = site.pod()
    worker, states = site.worker(pod, capacity=100), {}
    site.enqueue_many(100)
    for job in worker.take_jobs(100):
        worker.complete(job)
        states[job["key"]] = "cancelled" if site.cancel(job["key"]) else "completed"
    until(lambda: pod.metric("postgres_jobs_in_flight") == 0)
    assert sorted(site.rows("SELECT id, state FROM jobstream.jobs")) == sorted(states.items())


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_running_job_is_stopped_although_its_partition_moves(site, moment):
    sidecars = [site.sidecar(reclaim_window="3s") for _ in range(2)]
    worker = site.web_worker(sidecars)
    old = site.pod(sidecar=sidecars[0])
    wait_until_even(old)
    key = site.enqueue()
    worker.wait_for_starts(1)
    old.stop()
    assert moment == "after" or site.cancel(key)
    wait_until_even(site.pod(sidecar=sidecars[1]))
    assert moment == "before" or site.cancel(key)
    until(lambda: worker.abandoned == [key])
    assert worker.starts() == [key] and site.job(key).state == "cancelled"


@pytest.mark.parametrize(("end", "state"), [("commit", "cancelled"), ("rollback", "completed")])
def test_a_cancel_that_stays_uncommitted_blocks_no_other_result(ordered_site, end, state):
    site = ordered_site
    pod = site.pod()
    worker = site.worker(pod)
    site.enqueue_many(5)
    jobs = worker.take_jobs(5)
    canceller = site.transaction()
    assert canceller.execute("SELECT jobstream.cancel(%s)", [jobs[2]["key"]]).fetchone() == (True,)
    worker.ok("progress", jobs=[{"lease": job["lease"], "variables": {"at": 1}} for job in jobs])
    worker.complete(*jobs)
    site.wait_for_count("completed", 4)
    site.pass_a_job_through(pod)
    worker.arrived()
    assert jobs[2]["lease"] not in worker.stored
    getattr(canceller, end)()
    site.wait_for(jobs[2]["key"], state=state)
    until(lambda: pod.metric("postgres_jobs_in_flight") == 0)
    assert worker.arrived() == []


def test_a_cancel_that_stays_uncommitted_keeps_no_partition_from_moving(ordered_site):
    site = ordered_site
    old, key = site.pod(), site.enqueue()
    site.transaction().execute("SELECT jobstream.cancel(%s), jobstream.enqueue('t')", [key])
    old.stop()
    site.pass_a_job_through(site.pod())


def test_a_job_that_is_cancelled_in_its_own_transaction_never_runs(site):
    pod = site.pod()
    worker, producer = site.worker(pod), site.transaction()
    key = enqueue(producer)
    assert producer.execute("SELECT jobstream.cancel(%s)", [key]).fetchone() == (True,)
    producer.commit()
    site.pass_a_job_through(pod)
    assert worker.arrived() == [] and site.job(key).state == "cancelled"


def test_a_whole_backlog_is_cancelled_in_one_statement(site):
    pod = site.pod()
    worker = site.worker(pod, capacity=4)
    site.enqueue_many(5000)
    running = worker.take_jobs(4)
    assert site.value("SELECT bool_and(jobstream.cancel(id)) FROM jobstream.jobs WHERE state = 'pending'")
    for job in running:
        worker.wait_for_revocation(job)
    until(lambda: waiting(pod) == pod.metric("postgres_jobs_in_flight") == 0)
    worker.complete(*running)
    key = site.enqueue()
    assert worker.take()["key"] == key and site.count("cancelled") == 5000


def test_an_operators_cancel_at_the_sidecar_is_stored(site):
    pod = site.pod()
    worker, key = site.worker(pod), site.enqueue()
    worker.take()
    site.steer(pod, "cancel", key)
    site.wait_for(key, state="cancelled")
    until(lambda: pod.metric("postgres_outcomes_total", outcome="cancelled") == 1)
