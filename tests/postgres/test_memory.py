"""A pod's memory is bounded by --job-memory, whatever is stored."""

import pytest
from support.lab import until

pytestmark = pytest.mark.heavy

JOB_MEMORY_MIB = 16
FLAGS = ("--job-memory", f"{JOB_MEMORY_MIB}MiB")


def assert_bounded(pod):
    assert pod.proc_status("VmHWM") < (2 * JOB_MEMORY_MIB + 64) * 1024


@pytest.mark.parametrize(("count", "job_bytes"), [(8000, 40_000), (100, 3_000_000)])
def test_a_backlog_far_larger_than_the_memory_is_worked_off(site, count, job_bytes):
    site.enqueue_many(count, f"'t', jsonb_build_object('v', repeat('x', {job_bytes}))")
    pod = site.pod(*FLAGS)
    site.worker(pod, capacity=5000, fetch_variables=["none"]).finish(count)
    site.wait_for_count("completed", count)
    assert_bounded(pod)


def test_a_backlog_of_many_types_and_tenants_that_no_one_serves_stays_in_the_database(site):
    site.enqueue_many(20_000, "'type ' || n % 50, jsonb_build_object('v', repeat('x', 10000)), 'tenant ' || n % 199")
    pod = site.pod(*FLAGS)
    until(lambda: pod.metric("postgres_jobs_due") == 20_000)
    site.pass_a_job_through(pod)
    assert_bounded(pod)


def test_large_results_wait_outside_the_pod_while_the_database_takes_none(site):
    pod = site.pod(*FLAGS)
    worker = site.worker(pod, capacity=120)
    site.enqueue_many(120)
    jobs = worker.take_jobs(120)
    obstacle = site.transaction()
    obstacle.execute("LOCK TABLE jobstream.finished_jobs")
    for job in jobs:
        worker.complete(job, variables={"v": "x" * 1_000_000})
    until(site.blocked_sessions)
    obstacle.rollback()
    site.wait_for_count("completed", 120)
    assert_bounded(pod)


def test_many_busy_types_with_large_jobs_share_the_memory(site):
    pod = site.pod(*FLAGS)
    worker = site.worker(pod)
    for number in range(50):
        worker.add_worker(f"type {number}", 0, worker_id=f"for-{number}")
    site.enqueue_many(50, "'type ' || n - 1, jsonb_build_object('v', repeat('x', 3000000))")
    until(lambda: pod.metric("postgres_jobs_due") == 50)
    for _ in range(5):
        site.pass_a_job_through(pod)
    assert_bounded(pod)
