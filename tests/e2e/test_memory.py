"""Peak memory stays under twice --job-memory plus 64 MiB, and churn leaves nothing behind."""

import signal

import msgpack
import pytest
import zmq
from support.lab import until
from support.wire import hello

pytestmark = pytest.mark.heavy
JOB_MEMORY_MIB = 32
MEBIBYTE = {"v": "x" * 2**20}


@pytest.fixture
def sidecar(lab):
    made = lab.sidecar("--job-memory", f"{JOB_MEMORY_MIB}MiB", "--heartbeat-timeout", "2s", "--log-level", "warn")
    yield made
    peak_mib = made.proc_status("VmHWM") / 1024
    print(f"peak {peak_mib:.0f} MiB")
    assert peak_mib < 2 * JOB_MEMORY_MIB + 64


def assert_empty(sidecar):
    until(lambda: sidecar.metric("job_memory_bytes") == 0)
    assert sidecar.status() == {"name": "default", "gateways": [], "brokers": [], "job_types": []}
    # An idle type keeps its counters, and the types beyond a thousand share one set.
    assert sidecar.get("/metrics")[1].count("jobstream_jobs_pushed_total{") <= 1001
    assert [sidecar.metric(gauge) for gauge in ("jobs_waiting", "jobs_active", "slots_free")] == [0, 0, 0]


def test_a_frozen_tap_and_large_jobs(lab, sidecar, connect):
    tap = lab.jobstream("tap", "--push", sidecar.push)
    tap.wait_for_stderr("listening")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 4)
    broker = connect(sidecar.endpoint).hello("broker", "b")
    tap.signal(signal.SIGSTOP)
    for key in range(400):
        broker.ok("offer", jobs=[{"key": key, "job_type": "t", "variables": MEBIBYTE}])
        if key >= 24:
            gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    assert {event["event"] for event in broker.take_events(376)} == {"completed"}
    tap.signal(signal.SIGCONT)
    tap.wait_for_stderr("the connection closed")


def test_a_broker_that_never_reads(sidecar, connect):
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 400)
    broker = connect(sidecar.endpoint, rcvhwm=1).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in range(400)])
    for job in gateway.take_jobs(400):
        gateway.ok("complete", jobs=[{"lease": job["lease"], "variables": MEBIBYTE}])
    assert sidecar.metric("sessions_ended_total", role="broker", reason="slow") == 1


def test_an_operator_that_asks_and_never_reads(sidecar, connect):
    jobs = [{"key": key, "job_type": f"{key:0200}"} for key in range(5000)]
    connect(sidecar.endpoint).hello("broker", "b").ok("offer", jobs=jobs)
    operator = connect(sidecar.endpoint, rcvhwm=1).hello("operator", "ops")
    for _ in range(500):
        operator.send("status")
    until(lambda: sidecar.metric("sessions_ended_total", role="operator", reason="slow") == 1)


@pytest.mark.parametrize(("count", "per_offer", "variables"), [(600, 3, MEBIBYTE), (1_000_000, 50_000, {})])
def test_a_type_that_no_one_serves(sidecar, connect, count, per_offer, variables):
    broker = connect(sidecar.endpoint).hello("broker", "b")
    for first in range(0, count, per_offer):
        jobs = [{"key": key, "job_type": "t", "variables": variables} for key in range(first, first + per_offer)]
        broker.ok("offer", jobs=jobs)
    until(lambda: broker.ok("heartbeat") and len(broker.events) + sidecar.metric("jobs_waiting") == count)
    assert {event["reason"] for event in broker.events} == {"full"}


def test_a_million_job_types(sidecar, connect):
    broker = connect(sidecar.endpoint).hello("broker", "b")
    for first in range(0, 1_000_000, 5000):
        broker.ok("offer", jobs=[{"key": key, "job_type": f"type-{key}"} for key in range(first, first + 5000)])
        if first < 500_000:
            broker.ok("cancel", keys=list(range(first, first + 5000)))
        broker.events.clear()
    broker.ok("bye")
    assert_empty(sidecar)


def flood(peer, frames_of, count):
    """Sends many requests, without the cost of decoding their replies."""
    for first in range(0, count, 50):
        for number in range(first, first + 50):
            *envelope, body = frames_of(number)
            for frame in envelope:
                peer.dealer.send(frame, zmq.SNDMORE)
            peer.dealer.send(body)
        for _ in range(50 * (len(envelope) + 1)):
            peer.dealer.recv()


def test_a_million_workers(sidecar, connect):
    gateway = connect(sidecar.endpoint).hello("gateway", "gw")
    request = {
        "op": "add_worker",
        "session": gateway.session,
        "job_type": "type-XXXXXXX",
        "properties": {"lease_ms": 9},
    }
    body = msgpack.packb(request)
    for first in range(0, 1_000_000, 10_000):
        names = [b"%07d" % number for number in range(first, first + 10_000)]
        flood(gateway, lambda number, names=names: (names[number], body.replace(b"XXXXXXX", names[number])), 10_000)
        assert gateway.ok("remove_workers")["removed"] == 10_000
    gateway.ok("bye")
    assert_empty(sidecar)


def test_a_million_sessions(sidecar, connect):
    bodies = [
        msgpack.packb({"op": "hello", **hello("gateway", f"gw-{n}", session_timeout_ms=None)}) for n in range(999)
    ]
    flood(connect(sidecar.endpoint), lambda number: (bodies[number % 999],), 1_000_000)
    until(lambda: sidecar.metric("sessions_ended_total", role="gateway") == 1_000_000)
    assert_empty(sidecar)
