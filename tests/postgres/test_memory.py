"""A pod's memory is bounded by --job-memory, whatever is stored."""

import json

import pytest
from support.lab import until

pytestmark = pytest.mark.heavy

JOB_MEMORY_MIB = 16
FLAGS = ("--job-memory", f"{JOB_MEMORY_MIB}MiB")


def assert_bounded(pod, extra_mib=0):
    assert pod.proc_status("VmHWM") < (2 * JOB_MEMORY_MIB + 64 + extra_mib) * 1024


@pytest.mark.parametrize(("count", "job_bytes"), [(4000, 40_000), (50, 3_000_000)])
def test_a_backlog_far_larger_than_the_memory_is_worked_off(site, count, job_bytes):
    site.enqueue_many(count, f"'t', jsonb_build_object('v', repeat('x', {job_bytes}))")
    pod = site.pod(*FLAGS)
    site.worker(pod, capacity=5000, fetch_variables=["none"]).finish(count)
    site.wait_for_count("completed", count)
    assert_bounded(pod)


def test_a_backlog_of_many_types_and_tenants_that_no_one_serves_stays_in_the_database(site):
    site.enqueue_many(12_000, "'type ' || n % 50, jsonb_build_object('v', repeat('x', 10000)), 'tenant ' || n % 199")
    pod = site.pod(*FLAGS)
    until(lambda: pod.metric("postgres_jobs_due") == 12_000)
    site.pass_a_job_through(pod)
    assert_bounded(pod)


def test_large_results_wait_in_their_gateway_while_the_database_takes_none(site):
    pod = site.pod(*FLAGS)
    obstacle = site.transaction()
    obstacle.execute("LOCK TABLE jobstream.finished_jobs IN SHARE MODE")
    worker = site.web_worker([pod.sidecar], "--capacity", 2, "--result-memory", "8MiB")
    worker.answer = lambda request: request.reply(body=json.dumps({"v": "x" * 1_000_000}).encode())
    site.enqueue_many(100)
    worker.wait_for_starts(8)
    until(lambda: site.blocked_sessions() and pod.sidecar.status()["gateways"][0]["active"] == 0)
    obstacle.rollback()
    site.wait_for_count("completed", 100)
    assert_bounded(pod)


def test_each_busy_type_gets_only_one_job_beyond_the_memory(site):
    pod, types = site.pod(*FLAGS), 30
    worker = site.worker(pod)
    for number in range(types):
        worker.add_worker(f"type {number}", 1, worker_id=f"for-{number}", fetch_variables=["none"])
    site.enqueue_many(4 * types, f"'type ' || n % {types}, jsonb_build_object('v', repeat('x', 1 << 20))")
    worker.take_jobs(types)
    site.pass_a_job_through(pod)
    assert pod.metric("postgres_jobs_in_flight") <= JOB_MEMORY_MIB + types + 1
    assert_bounded(pod, extra_mib=types)
