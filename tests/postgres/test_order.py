"""Which jobs start, and when: priorities, delays, late commits, and backlogs that must not block others."""

import contextlib
import datetime

import psycopg
import pytest
from support.lab import until
from support.postgres_site import enqueue, wait_until_even

BACKLOG = 10_000


def keys_of(jobs):
    return [job["key"] for job in jobs]


def test_jobs_start_by_priority_then_time_then_id(ordered_site):
    site = ordered_site
    site.enqueue_many(300, "'t', priority => n * 7 % 5 - 2, run_at => now() - n * 13 % 11 * interval '1 hour'")
    expected = [key for (key,) in site.rows("SELECT id FROM jobstream.jobs ORDER BY priority DESC, run_at, id")]
    assert keys_of(site.worker(site.pod(), capacity=1).finish(300)) == expected


def test_an_urgent_job_jumps_a_large_backlog(site):
    site.enqueue_many(BACKLOG)
    pod = site.pod()
    worker = site.worker(pod, capacity=1)
    running = worker.take()
    for priority in range(1, 6):
        urgent = site.enqueue(priority=priority)
        until(lambda key=urgent: site.is_offered(pod, key))
        worker.complete(running)
        running = worker.take()
        assert running["key"] == urgent


def test_a_delayed_job_waits_for_its_time_and_delays_no_other(site):
    worker = site.worker(site.pod())
    site.enqueue_many(2000, "'t', priority => n, run_at => now() + interval '1 day'")
    site.enqueue(run_at="2999-01-01")
    run_at = site.value("SELECT now()") + datetime.timedelta(seconds=1)
    delayed, due = site.enqueue(run_at=run_at, priority=-1), site.enqueue()
    started_at = {worker.take()["key"]: site.value("SELECT now()") for _ in range(2)}
    assert started_at.keys() == {delayed, due} and started_at[delayed] >= run_at and worker.arrived() == []


def test_a_time_to_run_at_either_end_of_the_calendar_is_refused_or_honoured(site):
    due = [site.enqueue()]
    for run_at in ["infinity", "294276-12-31", "-infinity", "4713-01-01 BC"]:
        with contextlib.suppress(psycopg.DataError):
            key = site.enqueue(run_at=run_at)
            due += [key] if site.value("SELECT %s::timestamptz < now()", run_at) else []
    pod = site.pod()
    worker = site.worker(pod)
    assert sorted(keys_of(worker.finish(len(due)))) == due
    site.pass_a_job_through(pod)
    assert worker.arrived() == []


def test_a_job_that_commits_after_later_ones_have_run_is_not_skipped(site):
    worker = site.worker(site.pod())
    producers = [site.transaction() for _ in range(3)]
    late = [enqueue(each) for each in producers]
    for producer, key in reversed(list(zip(producers, late, strict=True))):
        site.enqueue_many(500)
        worker.finish(500)
        producer.commit()
        assert keys_of(worker.finish(1)) == [key]
    site.wait_for_count("completed", 1503)


@pytest.mark.parametrize("how", ["late commit", "time in the past"])
def test_a_job_that_belongs_at_the_front_does_not_wait_for_the_backlog(site, how):
    producer = site.transaction()
    key = enqueue(producer, **({"run_at": "2001-01-01"} if how == "time in the past" else {}))
    site.enqueue_many(BACKLOG)
    pod = site.pod()
    worker = site.worker(pod, capacity=8)
    worker.finish(500)
    producer.commit()
    # One job a turn is slow enough that the backlog outlasts the wait.
    until(lambda: keys_of(worker.finish(1)) == [key])


def test_a_transaction_that_stays_open_delays_no_job(site):
    reader = site.transaction()
    reader.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
    reader.execute("SELECT count(*), jobstream.enqueue('t') FROM jobstream.jobs")
    worker = site.worker(site.pod(), capacity=500)
    for _ in range(3):
        keys = site.enqueue_many(2000)
        assert sorted(keys_of(worker.finish(2000))) == keys
    site.wait_for_count("completed", 6000)
    reader.commit()
    worker.finish(1)


def test_a_notification_starts_a_job_without_a_poll(site):
    pod = site.pod("--poll-interval", "1m")
    wait_until_even(pod)
    worker = site.worker(pod)
    for _ in range(20):
        key = site.enqueue()
        until(worker.arrived)
        assert keys_of(worker.finish(1)) == [key]


@pytest.mark.parametrize("obstacle", ["unserved type", "unserved tenant", "paused type", "busy type"])
def test_a_backlog_that_cannot_move_blocks_no_other(site, obstacle):
    stuck = "'t', tenant => 'other'" if obstacle == "unserved tenant" else "'other'"
    pod = site.pod("--job-memory", "16MiB")
    if obstacle == "paused type":
        site.steer(pod, "pause", "other")
    if obstacle in ("paused type", "busy type"):
        site.worker(pod, "other", capacity=2000 if obstacle == "paused type" else 1)
    site.enqueue_many(2000, f"{stuck}, variables => jsonb_build_object('v', repeat('x', 20000)), priority => 9")
    keys = site.enqueue_many(300)
    assert sorted(keys_of(site.worker(pod).finish(300))) == keys


def test_a_busy_tenant_with_large_jobs_blocks_no_other_tenant(site):
    pod = site.pod("--job-memory", "16MiB")
    busy, free = site.worker(pod, capacity=1, tenants=["busy"]), site.worker(pod)
    site.enqueue_many(70, "'t', jsonb_build_object('v', repeat('x', 200000)), 'busy'")
    busy.take()
    site.pass_a_job_through(pod)
    key = site.enqueue()
    assert keys_of(until(free.arrived)) == [key]


@pytest.mark.heavy
def test_an_unserved_type_with_very_many_tenants_blocks_no_other(site):
    site.enqueue_many(101_000, "'a type', tenant => n::text")
    key = site.enqueue()
    worker = site.worker(site.pod())
    assert keys_of(until(worker.arrived, 60)) == [key]


def test_many_unserved_types_with_large_jobs_block_no_other(site):
    site.enqueue_many(400, "'unserved ' || n % 200, jsonb_build_object('v', repeat('x', 200000)), priority => 9")
    pod = site.pod("--job-memory", "16MiB")
    until(lambda: pod.metric("postgres_jobs_in_flight"))
    keys = site.enqueue_many(100, "'t', jsonb_build_object('v', repeat('x', 200000))")
    assert sorted(keys_of(site.worker(pod).finish(100))) == keys


def test_thousands_of_tenants_are_all_served(site):
    keys = site.enqueue_many(2100, "'t', tenant => 'tenant ' || n")
    assert sorted(keys_of(site.worker(site.pod(), capacity=200, all_tenants=True).finish(2100))) == keys


@pytest.mark.parametrize("first", ["worker", "jobs"])
def test_a_large_worker_is_filled_with_jobs_that_do_not_end(site, first):
    pod = site.pod()
    worker = site.worker(pod, capacity=3000 if first == "worker" else 1)
    site.enqueue_many(4000)
    until(worker.arrived)
    assert len(set(keys_of(worker.add_worker("t", 3000).take_jobs(3000)))) == 3000


def test_a_running_job_writes_nothing(site):
    def row_versions():
        return site.rows("SELECT ctid::text, xmin::text, xmax::text FROM jobstream.pending_jobs ORDER BY id")

    site.enqueue_many(10)
    before = row_versions()
    worker = site.worker(site.pod())
    jobs = worker.take_jobs(10)
    worker.ok("extend", jobs=[{"lease": job["lease"], "lease_ms": 900_000} for job in jobs])
    worker.ok("release", jobs=[{"lease": job["lease"]} for job in jobs])
    worker.take_jobs(10)
    renewals = set()
    until(lambda: renewals.add(site.value("SELECT expires_at FROM jobstream.activators")) or len(renewals) > 2)
    assert row_versions() == before
