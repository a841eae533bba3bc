"""Operator commands with sidecars that are many, far away or frozen."""

import contextlib
import signal
import socket

import pytest
from support.lab import JOBSTREAM, free_port, until
from support.meddler import Meddler


def with_descriptors(lab, limit, *words):
    return lab.spawn("prlimit", f"--nofile={limit}:{limit}", JOBSTREAM, *words)


def start_a_drain_that_waits(lab, connect, sidecar, *flags):
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    connect(sidecar.endpoint).hello("broker", "b").ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    (job,) = gateway.take_jobs(1)
    drain = lab.jobstream("drain", *flags)
    until(lambda: sidecar.get("/readyz")[0] == 503)
    return drain, lambda: gateway.ok("complete", jobs=[{"lease": job["lease"]}])


@pytest.mark.parametrize(("limit", "count"), [(1024, 200), (64, 50)])
def test_more_sidecars_than_descriptors_allow_at_once(lab, limit, count):
    sidecar = lab.sidecar()
    endpoints = [lab.enter_context(Meddler(sidecar.endpoint)).endpoint for _ in range(count)]
    flags = ["--json", "--timeout", "30s", *(f"--connect={endpoint}" for endpoint in endpoints)]
    for words, field in ((["status"], "gateways"), (["job", 1], "jobs"), (["evict", "gw"], "evicted")):
        command = with_descriptors(lab, limit, *words, *flags)
        command.wait()
        answers = command.json_lines()[0]["sidecars"]
        assert [answer["endpoint"] for answer in answers if field in answer] == endpoints and command.stderr() == ""
    watcher = with_descriptors(lab, limit, "status", "--watch", *flags)
    until(lambda: len(watcher.json_lines()) >= 2)
    assert watcher.stderr_so_far() == ""


@pytest.mark.parametrize("command", ["status", "drain", "tap", "activate"])
def test_too_few_descriptors_are_named(lab, command):
    address = f"127.0.0.1:{free_port()}"
    starved = with_descriptors(lab, 12, command, "--push" if command == "tap" else "--connect", address)
    assert starved.wait() == 1 and "out of file descriptors (its limit on open files is 12)" in starved.stderr()


def test_a_timeout_lets_commands_cross_a_slow_link(lab):
    """Connecting outlasts the usual patience, and each round trip the sidecar's session timeout."""
    sidecar = lab.sidecar("--heartbeat-interval", "100ms", "--heartbeat-timeout", "300ms")
    link, push_link = (lab.enter_context(Meddler(each, delay_s=0.9)) for each in (sidecar.endpoint, sidecar.push))
    hasty = lab.jobstream("status", "--connect", link.endpoint)
    patient = lab.jobstream("status", "--connect", link.endpoint, "--timeout", "1m")
    tap = lab.jobstream("tap", "--push", push_link.endpoint, "--timeout", "1m")
    assert hasty.wait() == 1 and "--timeout" in hasty.stderr()
    assert patient.wait() == 0 and "no gateways" in patient.stdout()
    assert until(tap.stderr_so_far) == f"jobstream: listening to {push_link.endpoint}\n"


def test_a_timeout_waits_for_a_port_to_open_and_suits_slow_heartbeats(lab):
    endpoint = f"tcp://127.0.0.1:{free_port()}"
    status = lab.jobstream("status", "--connect", endpoint, "--timeout", "50s")
    assert lab.run("status", "--connect", endpoint, "--timeout", "500ms").code == 1
    lab.sidecar("--heartbeat-interval", "1m", "--heartbeat-timeout", "2m", listen=endpoint)
    assert status.wait() == 0


def test_a_sidecar_that_freezes_has_not_drained(lab, connect):
    sidecar = lab.sidecar("--heartbeat-interval", "100ms", "--drain-timeout", "1h")
    drain, _ = start_a_drain_that_waits(lab, connect, sidecar, "--connect", sidecar.endpoint, "--timeout", "2s")
    until(lambda: sidecar.metric("commands_total", op="heartbeat"))
    sidecar.signal(signal.SIGSTOP)
    assert drain.wait() == 1 and drain.stdout() == "" and "may be frozen" in drain.stderr()


def test_a_drain_outlasts_a_freeze_in_which_connections_fail(lab, connect):
    path = lab.folder / "socket"
    heartbeats = ["--heartbeat-interval", "50ms", "--heartbeat-timeout", "200ms"]
    sidecar = lab.sidecar(*heartbeats, "--drain-timeout", "1h", listen=f"ipc://{path}")
    drain, finish_job = start_a_drain_that_waits(lab, connect, sidecar, "--connect", sidecar.endpoint)
    until(lambda: sidecar.metric("commands_total", op="heartbeat"))
    sidecar.signal(signal.SIGSTOP)
    with contextlib.suppress(BlockingIOError):
        while True:  # until the socket's queue is full
            with socket.socket(socket.AF_UNIX, socket.SOCK_STREAM | socket.SOCK_NONBLOCK) as waiting:
                waiting.connect(str(path))
    assert lab.run("status", "--connect", sidecar.endpoint, "--timeout", "2s").code == 1
    assert drain.running()
    sidecar.signal(signal.SIGCONT)
    finish_job()
    assert drain.wait() == 0 and drain.stdout() == f"{sidecar.endpoint}: drained.\n"


def test_a_drain_outlasts_its_namespace(lab, connect):
    sidecar = lab.sidecar("--heartbeat-interval", "100ms", "--drain-timeout", "1h")
    owner = connect(sidecar.endpoint).hello("broker", "b", namespace="brief", create=True)
    flags = ["--connect", sidecar.endpoint, "--namespace", "brief", "--timeout", "1s"]
    drain, finish_job = start_a_drain_that_waits(lab, connect, sidecar, *flags)
    owner.ok("bye")
    # So many attempts take longer than the timeout.
    until(lambda: sidecar.metric("commands_total", code="unknown_namespace") >= 11 or not drain.running())
    finish_job()
    assert drain.wait() == 0


def test_a_drain_through_a_proxy_ends_with_its_sidecar(lab, connect):
    sidecar = lab.sidecar()
    link = lab.enter_context(Meddler(sidecar.endpoint))
    drain, finish_job = start_a_drain_that_waits(lab, connect, sidecar, "--connect", link.endpoint)
    finish_job()
    assert drain.wait() == 0 and "drained" in drain.stdout()


def test_the_status_of_a_large_stream_takes_little_work(lab, connect):
    """In time that grows with the square of the workers, this takes minutes."""
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw")
    for first in range(0, 20_000, 50):
        for number in range(first, first + 50):
            gateway.send("add_worker", f"worker-{number}", job_type="t", properties={"lease_ms": 1000})
        for _ in range(50):
            gateway.reply()
    status = lab.spawn("prlimit", "--cpu=20", JOBSTREAM, "status", "--connect", sidecar.endpoint, "--timeout", "1m")
    assert status.wait() == 0 and status.stdout().count("worker-") == 20_000
