"""A concurrency key's limit holds across the cluster, and its backlog is its own."""

from collections import Counter

import pytest
from support.lab import until
from support.postgres_site import wait_until_even


def test_a_keys_limit_holds_across_pods_and_tenants(site):
    pods = [site.pod() for _ in range(2)]
    wait_until_even(*pods)
    workers = [site.worker(pod, capacity=500, all_tenants=True) for pod in pods]
    site.enqueue_many(360, "'t', concurrency_key => 'key ' || n % 20, concurrency_limit => 2, tenant => 'of ' || n % 3")
    assert all(until(worker.arrived) for worker in workers)
    for _ in range(9):
        until(lambda: sum(len(worker.arrived()) for worker in workers) >= 40)
        batches = [worker.take_jobs(len(worker.arrived())) for worker in workers]
        assert set(Counter(job["concurrency_key"] for batch in batches for job in batch).values()) == {2}
        for worker, batch in zip(workers, batches, strict=True):
            worker.complete(*batch)
    site.wait_for_count("completed", 360)


def test_a_keys_jobs_run_in_order(site):
    keys = site.enqueue_many(500, "'t', concurrency_key => 'k'")
    assert [job["key"] for job in site.worker(site.pod()).finish(500)] == keys


def test_a_keys_limit_holds_while_its_partition_moves(site):
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars)
    old = site.pod(sidecar=sidecars[0])
    wait_until_even(old)
    first = site.enqueue(concurrency_key="k")
    worker.wait_for_starts(1)
    # These come before the running job in the order, so the next holder reads them first.
    later = site.enqueue_many(300, "'t', concurrency_key => 'k', priority => 1")
    old.stop()
    site.pod(sidecar=sidecars[1])
    free = site.enqueue_many(8, "'t', concurrency_key => 'other ' || n")
    assert sorted(worker.wait_for_starts(9)) == [first, *free]
    worker.open_all()
    site.wait_for_count("completed", 309)
    assert sorted(worker.starts()) == [first, *later, *free]


@pytest.mark.parametrize("partitions", [1, 16])
def test_a_key_with_a_huge_backlog_blocks_no_other_job(empty_site, partitions):
    site = empty_site
    site.database.migrate("--partitions", str(partitions))
    site.enqueue_many(20_000, "'t', concurrency_key => 'busy'")
    others = site.enqueue_many(100, "'t', concurrency_key => CASE WHEN n % 2 = 0 THEN 'key ' || n % 10 END")
    pod = site.pod()
    worker = site.worker(pod)
    busy, finished = [], []
    while len(finished) < len(others):
        job = worker.take()
        if job.get("concurrency_key") == "busy":
            busy.append(job)
        else:
            worker.complete(job)
            finished.append(job["key"])
    assert len(busy) == 1 and sorted(finished) == others and pod.metric("postgres_jobs_in_flight") < 10_000

    worker.complete(*busy)
    assert [job["key"] - busy[0]["key"] for job in worker.finish(300)] == list(range(1, 301))


def test_many_busy_keys_block_no_other_key(site):
    site.enqueue_many(20_000, "'t', concurrency_key => 'busy ' || n / 200")
    last = site.enqueue(concurrency_key="last")
    jobs = site.worker(site.pod(), capacity=128).take_jobs(102)
    assert len({job["concurrency_key"] for job in jobs}) == 102 and last in [job["key"] for job in jobs]


def test_a_key_with_a_high_limit_gets_all_of_it(site):
    site.enqueue_many(1500, "'t', concurrency_key => 'k', concurrency_limit => 1000")
    pod = site.pod()
    worker = site.worker(pod, capacity=2000)
    worker.take_jobs(1000)
    site.pass_a_job_through(pod)
    assert worker.arrived() == []


def test_an_urgent_job_jumps_its_keys_backlog(site):
    site.enqueue_many(3000, "'t', concurrency_key => 'k'")
    pod = site.pod()
    worker = site.worker(pod)
    running = worker.take()
    urgent = site.enqueue(concurrency_key="k", priority=1)
    until(lambda: site.is_offered(pod, urgent))
    worker.complete(running)
    assert worker.take()["key"] == urgent


def test_busy_keys_with_large_jobs_block_no_other_key(site):
    site.enqueue_many(400, "'t', jsonb_build_object('v', repeat('x', 100000)), concurrency_key => 'busy ' || n / 101")
    last = site.enqueue(concurrency_key="last")
    worker = site.worker(site.pod("--job-memory", "16MiB"))
    until(lambda: last in [job["key"] for job in worker.arrived()])
