"""Pods share the partitions, and take over from one that is stopped, killed or cut off from its sidecar."""

import signal
import time

import pytest
from support.lab import until
from support.postgres_site import PARTITIONS, wait_until_even

# A test that waits for a move with this lease fails if the move waits for the lease.
LONG_LEASE = ("--partition-lease", "5m")
SHORT_LEASE = ("--partition-lease", "2s")


def test_pods_even_out_as_they_come_and_go_and_terms_only_rise(site):
    def holders_and_terms():
        return site.rows("SELECT holder, term FROM jobstream.partitions ORDER BY number")

    pods = [site.pod()]
    wait_until_even(*pods)
    for joins in (True, True, False):
        before = holders_and_terms()
        pods.append(site.pod()) if joins else pods.pop(0).stop()
        wait_until_even(*pods)
        moves = [(old, new) for old, new in zip(before, holders_and_terms(), strict=True) if old != new]
        assert moves and all(new[1] > old[1] for old, new in moves)


def test_a_pod_without_a_partition_stands_by(ordered_site):
    site = ordered_site
    first = site.pod(*LONG_LEASE)
    wait_until_even(first, partitions=1)
    second = site.pod(*LONG_LEASE)
    site.pass_a_job_through(first)
    assert (first.partitions(), second.partitions()) == (1, 0)
    assert first.stop().wait() == 0
    site.pass_a_job_through(second)


def test_a_pod_joins_after_its_delay(site):
    first = site.pod()
    wait_until_even(first)
    started = time.monotonic()
    late = site.start_pod("--join-delay", "2s")
    until(lambda: late.partitions() or late.get("/readyz")[0] == 200)
    assert time.monotonic() - started >= 2
    wait_until_even(first, late)


@pytest.mark.parametrize("end", ["stop", "kill"])
def test_a_pod_does_not_wait_out_its_delay_when_no_other_serves(site, end):
    first = site.pod("--join-delay", "5m", *(LONG_LEASE if end == "stop" else SHORT_LEASE))
    wait_until_even(first)
    late = site.start_pod("--join-delay", "5m", *SHORT_LEASE)
    until(lambda: late.metric("postgres_sidecar_up"))
    if end == "stop":  # A short lease can run out on a busy machine.
        site.pass_a_job_through(first)
        assert (late.get("/healthz")[0], late.get("/readyz")[0], late.partitions()) == (200, 503, 0)
    getattr(first, end)()
    wait_until_even(late)
    until(lambda: late.get("/readyz")[0] == 200)


@pytest.mark.parametrize("fault", ["stop", "kill", "kill with its sidecar", "pause", "pause with its sidecar"])
def test_running_jobs_go_on_and_start_once_when_their_pod_fails(site, fault):
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars, "--capacity", 32)
    lease = LONG_LEASE if fault == "stop" else SHORT_LEASE
    failing, other = (site.pod(*lease, sidecar=each) for each in sidecars)
    wait_until_even(failing, other)
    keys = site.enqueue_many(100, "'t', jsonb_build_object('n', n)")
    running = worker.wait_for_starts(32)
    number = {"stop": signal.SIGTERM, "kill": signal.SIGKILL, "pause": signal.SIGSTOP}[fault.split()[0]]
    victims = [failing, failing.sidecar] if "sidecar" in fault else [failing]
    for each in victims:
        each.signal(number)
    # These end while their partitions move, and the others after that.
    worker.open(*running[::2])
    wait_until_even(other)
    worker.open_all()
    site.wait_for_count("completed", 100)
    if number == signal.SIGSTOP:
        for each in victims:
            each.signal(signal.SIGCONT)
        wait_until_even(failing, other)
        keys += site.enqueue_many(50)
        site.wait_for_count("completed", 150)
    assert sorted(worker.starts()) == keys and worker.abandoned == []
    assert site.value("SELECT bool_and(attempts = 1 AND coalesce(result, '{}') = variables) FROM jobstream.jobs")


def test_a_job_far_back_in_the_order_goes_on_when_its_partition_moves(site):
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars, "--capacity", 4)
    old = site.pod(sidecar=sidecars[0])
    wait_until_even(old)
    running = site.enqueue_many(4)
    worker.wait_for_starts(4)
    site.enqueue_many(5000, "'t', priority => 1")
    old.stop()
    wait_until_even(site.pod(sidecar=sidecars[1]))
    # Their results must be stored now, and not when the backlog has gone and the gateway has forgotten them.
    worker.open(*running)
    for key in running:
        site.wait_for(key, state="completed")
    assert worker.abandoned == []


def test_a_moved_job_goes_on_although_its_partition_is_ahead_of_the_new_pods_own(empty_site):
    site = empty_site
    site.database.migrate("--partitions", "2")
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    lagging = site.pod(sidecar=sidecars[0])
    wait_until_even(lagging, partitions=2)
    old = site.pod(sidecar=sidecars[1])
    wait_until_even(lagging, old, partitions=2)
    # The first pod has kept partition 0, which has the even IDs.
    worker, key = site.web_worker(sidecars, "--capacity", 1), site.enqueue()
    assert worker.wait_for_starts(1) == [1]
    producer = site.transaction()
    producer.execute("SELECT jobstream.enqueue('t', run_at => '2020-01-01') FROM generate_series(1, 5000)")
    producer.execute("SELECT jobstream.cancel(id) FROM jobstream.jobs WHERE id % 2 = 1 AND id > 1")
    producer.commit()
    old.stop()
    worker.open(key)
    site.wait_for(key, state="completed")
    assert worker.starts().count(key) == 1


def test_jobs_flow_once_each_through_a_rolling_restart(site):
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars).open_all()
    pods, keys = [site.pod(sidecar=each) for each in sidecars], []
    for pod in pods * 2:
        keys += site.enqueue_many(300)
        worker.wait_for_starts(len(keys) - 250)
        assert pod.stop().wait() == 0
        pod.start()
    site.wait_for_count("completed", len(keys))
    assert sorted(worker.starts()) == keys


def test_a_killed_pods_lease_ends_within_ten_seconds_by_default(site):
    site.pod().kill()
    assert site.value("SELECT expires_at < now() + interval '9 s' FROM jobstream.activators")


def test_a_pod_without_its_sidecar_gives_up_its_partitions_until_it_is_back(site):
    lonely, other = site.pod(*LONG_LEASE), site.pod(*LONG_LEASE)
    wait_until_even(lonely, other)
    lonely.sidecar.kill()
    until(lambda: (lonely.partitions(), other.partitions()) == (0, PARTITIONS))
    assert (lonely.get("/healthz")[0], lonely.get("/readyz")[0], lonely.metric("postgres_sidecar_up")) == (200, 503, 0)
    site.enqueue_many(100)
    site.worker(other).finish(100)
    lonely.sidecar.start()
    wait_until_even(lonely, other)
    until(lambda: lonely.get("/readyz")[0] == 200)


def test_a_pod_whose_sidecar_drains_hands_its_jobs_over(site):
    draining, other = site.pod(), site.pod()
    wait_until_even(draining, other)
    keys = site.enqueue_many(100, "'t', max_attempts => 1")
    until(lambda: draining.sidecar.status()["job_types"])
    draining.sidecar.stop()
    assert sorted(job["key"] for job in site.worker(other).finish(100)) == keys
    site.wait_for_count("completed", 100)


def test_running_jobs_outlive_a_restart_of_the_sidecar(site):
    sidecar = site.sidecar(reclaim_window="5s")
    worker = site.web_worker([sidecar])
    wait_until_even(site.pod(sidecar=sidecar))
    keys = site.enqueue_many(40)
    worker.wait_for_starts(16)
    sidecar.restart()
    worker.open_all()
    site.wait_for_count("completed", 40)
    assert sorted(worker.starts()) == keys


def test_two_databases_share_a_sidecar(make_site):
    sites = [make_site(), make_site()]
    sidecar = sites[0].sidecar()
    for number, site in enumerate(sites):
        site.database.migrate()
        site.pod(sidecar=sidecar)
        site.enqueue_many(20, f"""'t', '{{"site": {number}}}'""")
    sites[0].web_worker([sidecar]).open_all()
    for number, site in enumerate(sites):
        site.wait_for_count("completed", 20)
        assert site.rows("SELECT DISTINCT result FROM jobstream.jobs") == [({"site": number},)]
