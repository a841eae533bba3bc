"""Failures, back-off, `jobstream.retry` and retention."""

import datetime

from support.lab import until

HOUR = datetime.timedelta(hours=1)


def now(site):
    return site.value("SELECT clock_timestamp()")


def test_a_job_is_retried_until_it_is_dead_and_keeps_its_last_error(site):
    pod = site.pod("--retry-delay", "10ms")
    worker, key = site.worker(pod), site.enqueue(max_attempts=3)
    for attempt in (1, 2, 3):
        worker.fail(worker.take(), error=f"error {attempt}", code=f"code_{attempt}")
        job = site.wait_for(key, attempts=attempt, error=f"error {attempt}", error_code=f"code_{attempt}")
        assert (job.state, bool(job.finished_at)) == (("dead", True) if attempt == 3 else ("pending", False))
    site.pass_a_job_through(pod)
    assert worker.arrived() == []
    assert [pod.metric("postgres_outcomes_total", outcome=each) for each in ("retried", "dead")] == [2, 1]


def test_a_job_that_completes_after_a_failure_keeps_the_error(site):
    worker, key = site.worker(site.pod("--retry-delay", "10ms")), site.enqueue()
    worker.fail(worker.take(), error="not yet")
    worker.complete(worker.take(), variables={"done": True})
    site.wait_for(key, state="completed", attempts=2, result={"done": True}, error="not yet")


def test_the_back_off_doubles_up_to_its_limit_with_jitter(site):
    worker = site.worker(site.pod("--retry-delay", "1h", "--max-retry-delay", "6h"), capacity=50)
    for failures, longest in [(1, HOUR), (2, 2 * HOUR), (3, 4 * HOUR), (4, 6 * HOUR), (70, 6 * HOUR)]:
        keys = site.enqueue_many(40, "'t', max_attempts => 100")
        for _ in range(failures - 1):
            worker.fail(*worker.take_jobs(40), retry_after_ms=1)
        jobs, before = worker.take_jobs(40), now(site)
        worker.fail(*jobs)
        times = [site.wait_for(key, attempts=failures).run_at for key in keys]
        assert before + longest / 2 <= min(times) and max(times) <= now(site) + longest
        assert max(times) - min(times) > longest / 5


def test_retry_after_replaces_the_back_off(site):
    worker = site.worker(site.pod("--retry-delay", "1h"))
    for delay in (datetime.timedelta(0), datetime.timedelta(milliseconds=300), 48 * HOUR):
        key = site.enqueue()
        job, before = worker.take(), now(site)
        worker.fail(job, retry_after_ms=delay // datetime.timedelta(milliseconds=1))
        run_at = site.wait_for(key, attempts=1).run_at
        assert before + delay <= run_at <= now(site) + delay
        if delay < HOUR:
            assert worker.finish(1)[0]["key"] == key and now(site) >= run_at


def test_a_retry_after_beyond_any_date_harms_no_other_job(site):
    pod = site.pod()
    worker = site.worker(pod)
    for delay_ms in (2**31, 2**53, 2**63 - 1, 2**64 - 1):
        key = site.enqueue()
        job = worker.take()
        if worker.call("fail", jobs=[{"lease": job["lease"], "error": "e", "retry_after_ms": delay_ms}])["op"] == "ok":
            query = "SELECT run_at > now() + '20 days' FROM jobstream.jobs WHERE id = %s AND attempts = 1"
            assert until(lambda query=query, key=key: site.rows(query, key)) == [(True,)]
    site.pass_a_job_through(pod)


def test_lost_leases_count_as_one_failed_attempt(site):
    pod = site.pod("--retry-delay", "1h", sidecar=site.sidecar("--max-attempts", 2))
    key = site.enqueue()
    site.worker(pod, lease_ms=20).take_jobs(2)
    assert site.wait_for(key, state="pending", attempts=1, error_code="attempts_exhausted").error


def test_a_dead_job_can_be_retried_again_and_again(site):
    worker = site.worker(site.pod("--retry-delay", "10ms"))
    key = site.enqueue(variables={"n": 1}, max_attempts=2, concurrency_key="c", idempotency_key="k")
    assert not site.retry(key) and not site.retry(key + 1)
    for round_ in range(3):
        for _ in range(2):
            worker.fail(worker.take(), error=f"round {round_}")
        site.wait_for(key, state="dead", attempts=2, error=f"round {round_}")
        assert site.retry(key) and not site.retry(key)
        site.wait_for(key, state="pending", attempts=0, finished_at=None)
    assert site.enqueue(idempotency_key="k") == key
    assert worker.finish(1)[0]["variables"] == {"n": 1}
    site.wait_for(key, state="completed", attempts=1)
    assert not site.retry(key)


def test_jobs_that_are_retried_the_moment_they_die_run_again(site):
    worker = site.worker(site.pod(), capacity=20)
    site.enqueue_many(20, "'t', max_attempts => 1")
    for _ in range(10):
        worker.fail(*worker.take_jobs(20))
        retried = 0
        while retried < 20:
            retried += len(
                until(lambda: site.rows("SELECT jobstream.retry(id) FROM jobstream.jobs WHERE state = 'dead'"))
            )
    worker.finish(20)
    site.wait_for_count("completed", 20)


def test_finished_rows_go_after_the_retention_time_and_free_their_keys(site):
    pod = site.pod("--retention", "1s")
    worker = site.worker(pod)
    pending = site.enqueue("unserved", run_at="2001-01-01", idempotency_key="k")
    completed = site.enqueue(idempotency_key="k")
    worker.finish(1)
    dead = site.enqueue(max_attempts=1)
    worker.fail(worker.take())
    site.cancel(site.enqueue("unserved"))
    until(lambda: site.rows("SELECT id FROM jobstream.jobs") == [(pending,)])
    assert not site.retry(dead) and site.enqueue(idempotency_key="k") != completed
    assert site.enqueue("unserved", idempotency_key="k") == pending


def test_only_rows_older_than_the_retention_time_go_however_many_they_are(site):
    *_, young = site.enqueue_many(12_001)
    site.rows("SELECT count(jobstream.cancel(id)) FROM jobstream.jobs")
    aged = "UPDATE jobstream.finished_jobs SET finished_at = now() - %s::interval WHERE (id = %s) = %s"
    site.rows(aged, "7 days 1 hour", young, False)
    site.rows(aged, "6 days 23 hours", young, True)
    pod = site.pod()
    until(lambda: site.count("cancelled") <= 1, 60)
    site.pass_a_job_through(pod)
    assert site.job(young)


def test_without_retention_no_finished_row_is_kept(site):
    worker = site.worker(site.pod("--retention", "0s"))
    key = site.enqueue(idempotency_key="k")
    worker.wait_for_confirmation(worker.finish(1)[0])
    assert site.job(key) is None and site.enqueue(idempotency_key="k") != key
    worker.take()
