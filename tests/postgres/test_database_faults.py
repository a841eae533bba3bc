"""A database that restarts, hangs up, has odd defaults, or sits behind PgBouncer."""

import signal

import psycopg
import pytest
from support.lab import until
from support.pgbouncer import start_pgbouncer
from support.postgres_site import controls_of, wait_until_even


def probes(pod):
    return pod.get("/healthz")[0], pod.get("/readyz")[0], pod.metric("postgres_database_up")


@pytest.mark.parametrize("how", ["stop", "crash"])
def test_pods_ride_out_a_restart_that_outlasts_their_leases(own_site, how):
    site, server = own_site, own_site.database.server
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars)
    pods = [site.pod("--partition-lease", "2s", sidecar=each) for each in sidecars]
    wait_until_even(*pods)
    keys = site.enqueue_many(300)
    running = worker.wait_for_starts(16)
    getattr(server, how)()
    worker.open(*running[::2])
    until(lambda: all(probes(pod) == (200, 503, 0) for pod in pods))
    site.steer(pods[0], "pause", "other")
    until(lambda: all(pod.partitions() == 0 for pod in pods))
    server.start()
    site.reconnect()
    until(lambda: all(probes(pod) == (200, 200, 1) for pod in pods))
    until(lambda: ("pause", "other") in controls_of(pods[1]))
    worker.open_all()
    keys += site.enqueue_many(20)
    site.wait_for_count("completed", 320)
    assert sorted(worker.starts()) == keys and worker.abandoned == []
    for pod in pods:
        assert pod.metric("postgres_database_errors_total") > 0 and server.password not in pod.stop().stderr()


def test_a_pod_waits_for_a_database_that_is_not_there_yet_and_stops_without_one(own_site):
    site, server = own_site, own_site.database.server
    server.stop()
    pod = site.start_pod()
    pod.wait_for_stderr("refused")
    assert probes(pod) == (200, 503, 0)
    server.start()
    site.pass_a_job_through(pod)

    worker = site.worker(pod)
    site.enqueue()
    job = worker.take()
    server.signal_all(signal.SIGSTOP)
    worker.complete(job)
    assert pod.stop().wait() == 0


def test_a_pod_listens_again_after_its_connections_are_ended(site):
    pod = site.pod("--poll-interval", "1m")
    for _ in range(3):
        site.pass_a_job_through(pod)
        ended = site.rows(
            """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
               WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        )
        assert 1 <= len(ended) <= 4
    site.pass_a_job_through(pod)


def test_a_pod_waits_while_the_database_is_read_only(site):
    def set_read_only(value):
        site.rows(f"ALTER DATABASE {site.database.name} SET default_transaction_read_only = {value}")

    pod = site.pod()
    worker, key = site.worker(pod), site.enqueue()
    job = worker.take()
    # After a failover, the address may lead to a standby for a while. Its connections stay read-only for good.
    set_read_only("on")
    site.rows(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> %s",
        site.connection().info.backend_pid,
    )
    worker.complete(job, variables={"n": 1})
    until(lambda: "in a read-only transaction" in site.database.server.log())
    set_read_only("off")
    site.wait_for(key, state="completed", result={"n": 1})


def exercise(site, pods):
    """Results, retries, a cancel, a pause and a move, with producers at work meanwhile."""
    wait_until_even(*pods)
    site.steer(pods[0], "pause", "other")
    until(lambda: ("pause", "other") in controls_of(pods[1]))
    worker = site.web_worker([pod.sidecar for pod in pods])
    cancelled = site.enqueue()
    worker.wait_for_starts(1)
    assert site.cancel(cancelled)
    until(lambda: worker.abandoned == [cancelled])
    worker.open_all()
    keys = [site.enqueue(idempotency_key=str(n), concurrency_key=str(n % 50)) for n in range(300)]
    site.wait_for_count("completed", 300)
    assert sorted(worker.starts()) == [cancelled, *keys]

    pods[0].stop()
    failing, key = site.worker(pods[1], "failing"), site.enqueue("failing", max_attempts=2)
    for _ in range(2):
        failing.fail(failing.take(), retry_after_ms=1)
    site.wait_for(key, state="dead", attempts=2)
    assert pods[1].metric("postgres_database_errors_total") == 0, pods[1].stderr_so_far()


def test_everything_works_through_pgbouncer_in_transaction_mode(lab, empty_site):
    site = empty_site
    bouncer = start_pgbouncer(lab, site.database, pool_size=3)
    for _ in range(2):
        migrate = site.command("migrate", "--database", bouncer.url)
        assert migrate.code == 0, migrate.stderr()
    pods = [site.pod(url=bouncer.url) for _ in range(2)]
    exercise(site, pods)
    bouncer.restart()
    site.pass_a_job_through(pods[1])


def test_a_pod_waits_for_a_database_that_is_away_behind_pgbouncer(lab, own_site):
    site, server = own_site, own_site.database.server
    bouncer = start_pgbouncer(lab, site.database)
    server.stop()
    # The first client waits for the server. Once PgBouncer has failed to reach it, it turns the others away.
    lab.spawn("psql", "-X", "-c", "SELECT 1", bouncer.url)
    bouncer.wait_for_stderr("connect failed")
    pod = site.start_pod(url=bouncer.url)
    until(lambda: bouncer.stderr_so_far().count("pooler error") > 10 or not pod.running())
    assert pod.running(), pod.stderr()
    server.start()
    site.pass_a_job_through(pod)


def test_a_pod_leaves_no_setting_on_connections_that_it_shares_through_pgbouncer(lab, site):
    bouncer = start_pgbouncer(lab, site.database, pool_size=1)
    site.pass_a_job_through(site.pod(url=bouncer.url))
    with psycopg.connect(bouncer.url) as application:
        changed = application.execute("SELECT name FROM pg_settings WHERE source = 'session'").fetchall()
    # PgBouncer itself sets these for each client.
    assert {name for (name,) in changed} <= {"application_name", "client_encoding"}


@pytest.mark.parametrize(
    "settings",
    [
        ["default_transaction_isolation = serializable"],
        [
            "DateStyle = 'SQL, DMY'",
            "IntervalStyle = sql_standard",
            "TimeZone = 'Asia/Kathmandu'",
            "standard_conforming_strings = off",
            "bytea_output = escape",
            "extra_float_digits = -10",
            "array_nulls = off",
            "search_path = ''",
        ],
    ],
    ids=["serializable", "formats"],
)
def test_everything_works_whatever_the_databases_defaults_are(empty_site, settings):
    site = empty_site
    for setting in settings:
        site.rows(f"ALTER DATABASE {site.database.name} SET {setting}")
    site.database.migrate()
    exercise(site, [site.pod() for _ in range(2)])
