"""Brokers and taps that stop reading, for a while or for good."""

import os
import signal
import subprocess
import sys

import pytest
from support.lab import ROOT, until

# It offers jobs, and exits once it has all their results. A process, because a peer's own thread would go on reading.
BROKER = """
import sys, zmq
from support.wire import Peer

endpoint, count, timeout_ms, *features = sys.argv[1:]
broker = Peer(zmq.Context.instance(), endpoint, rcvbuf=4096)
broker.hello("broker", "b", features=features, session_timeout_ms=int(timeout_ms))
broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in range(int(count))])
while len(broker.events) < int(count):
    if not broker.dealer.poll(100):
        broker.send("heartbeat")
    else:
        broker.receive()
assert all(event["event"] == "completed" for event in broker.events)
"""


@pytest.fixture(params=["ipc", "tcp"])
def endpoint(request, lab):
    """None stands for a free TCP port."""
    return f"ipc://{lab.folder}/socket" if request.param == "ipc" else None


def finish_jobs_in_a_drain(lab, connect, sidecar, count=1, timeout_ms=600_000, features=()):
    """Returns their broker, which was frozen before the drain."""
    gateway = connect(sidecar.endpoint).hello("gateway", "gw", features=list(features)).subscribe().add_worker("t")
    script = [sys.executable, "-B", "-c", BROKER, sidecar.endpoint, count, timeout_ms, *features]
    broker = lab.spawn(*script, env={**os.environ, "PYTHONPATH": str(ROOT / "tests")})
    jobs = gateway.take_jobs(count)
    broker.signal(signal.SIGSTOP)
    until(lambda: broker.proc_state() == "T")
    sidecar.signal(signal.SIGTERM)
    until(lambda: sidecar.get("/readyz")[0] == 503)
    for job in jobs:
        gateway.ok("complete", jobs=[{"lease": job["lease"], "variables": {"text": "x" * 1_000_000}}])
    return broker


def test_a_drain_waits_for_a_paused_broker_to_take_its_results(lab, connect, endpoint):
    sidecar = lab.sidecar("--drain-timeout", "10m", listen=endpoint)
    broker = finish_jobs_in_a_drain(lab, connect, sidecar)
    with pytest.raises(subprocess.TimeoutExpired):
        sidecar.wait(1.5)  # longer than the second that any exit gives to unsent messages
    assert sidecar.get("/healthz")[0] == 200
    broker.signal(signal.SIGCONT)
    assert (broker.wait(), sidecar.wait()) == (0, 0) and sidecar.stderr().endswith(" drained\n")


@pytest.mark.parametrize(("count", "features"), [(1, []), (12, []), (1, ["confirmations"])])
def test_a_drain_that_leaves_results_undelivered_fails_and_says_so(lab, connect, endpoint, count, features):
    sidecar = lab.sidecar("--drain-timeout", "2s", listen=endpoint)
    finish_jobs_in_a_drain(lab, connect, sidecar, count, features=features)
    assert sidecar.wait() == 1 and " drained\n" not in sidecar.stderr()
    assert "broker default/b: " in sidecar.stderr() and "ended with results undelivered" in sidecar.stderr()


def test_a_drain_outlasts_a_paused_brokers_session_but_fails_without_its_confirmation(lab, connect, endpoint):
    sidecar = lab.sidecar("--drain-timeout", "10m", listen=endpoint)
    broker = finish_jobs_in_a_drain(lab, connect, sidecar, timeout_ms=2000, features=["confirmations"])
    until(lambda: sidecar.metric("results_kept") == 1)
    broker.signal(signal.SIGCONT)
    assert (broker.wait(), sidecar.wait()) == (0, 1) and "results that their gateways keep: 1" in sidecar.stderr()


def test_a_drain_that_gives_no_time_to_confirm_leaves_the_result_to_its_gateway(lab, connect):
    sidecar, features = lab.sidecar("--drain-timeout", "0s"), ["confirmations"]
    gateway = connect(sidecar.endpoint).hello("gateway", "gw", features=features).subscribe().add_worker("t")
    broker = connect(sidecar.endpoint).hello("broker", "b", features=features)
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    broker.take_events(1)
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0 and "results that their gateways keep: 1" in sidecar.stderr()


def test_a_drain_does_not_wait_for_a_paused_broker_that_has_confirmed_all(lab, connect):
    sidecar = lab.sidecar("--drain-timeout", "10m", listen=f"ipc://{lab.folder}/socket")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    broker = connect(sidecar.endpoint, rcvhwm=1).hello("broker", "b", features=["confirmations"])
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    broker.take_events(1)
    for _ in range(200):  # their replies stay unread
        broker.send("status")
    broker.send("confirm", jobs=[{"key": 1}])
    until(lambda: sidecar.metric("commands_total", op="confirm", code="ok") == 1)
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0


@pytest.mark.parametrize(("features", "code"), [(["confirmations"], 0), ([], 1)])
def test_a_departed_brokers_result_fails_a_drain_unless_its_gateway_keeps_it(lab, connect, features, code):
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw", features=features).subscribe().add_worker("t")
    broker = connect(sidecar.endpoint).hello("broker", "b", features=["confirmations"])
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    broker.close()
    until(lambda: sidecar.metric("results_kept") == 1)
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == code and "broker default/b: undelivered" in sidecar.stderr()


def test_a_frozen_tap_is_cut_off_and_dispatch_goes_on(lab, connect, endpoint):
    timing = ["--heartbeat-interval", "200ms", "--heartbeat-timeout", "2s"]
    sidecar = lab.sidecar("--job-memory", "8MiB", *timing, push=endpoint)
    tap = lab.jobstream("tap", "--push", sidecar.push, stdout=subprocess.DEVNULL)
    tap.wait_for_stderr("listening")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    broker = connect(sidecar.endpoint).hello("broker", "b")
    tap.signal(signal.SIGSTOP)
    for key in range(30):
        broker.ok("offer", jobs=[{"key": key, "job_type": "t", "variables": {"text": "x" * 2**20}}])
        gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    assert [event["event"] for event in broker.take_events(30)] == ["completed"] * 30
