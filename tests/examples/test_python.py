import ast
import signal
import subprocess
import sys

import pytest
import zmq
from support.lab import ROOT, until
from support.odd_values import ODD_VALUES, PLACEHOLDER, call_with, refusals_of_gateway
from support.wire import Peer

QUICK_HEARTBEATS = ("--heartbeat-interval", "100ms", "--heartbeat-timeout", "1s")
QUICK_RECOVERY = (*QUICK_HEARTBEATS, "--reclaim-window", "200ms")
GATEWAY_THAT_WAITS_FOR_STDIN = """
import sys, gateway
def run(job, square=gateway.run):
    print("running", flush=True)
    sys.stdin.read()
    return square(job)
gateway.run = run
gateway.main(sys.argv[1])
"""
REFUSED_BY_MSGPACK = {
    "invalid UTF-8",
    "invalid UTF-8 in a key",
    "array key",
    "map key",
    "timestamp of one byte",
    "timestamp with too many nanoseconds",
    "reserved extension",
}


@pytest.fixture
def context():
    made = zmq.Context()
    yield made
    made.destroy(linger=0)


def assert_all_squared_once(broker, count):
    assert broker.wait() == 0, broker.stderr()
    squares = sorted((event["key"], event["variables"]["square"]) for event in broker.json_lines())
    assert squares == [(n, n * n) for n in range(1, count + 1)]


@pytest.mark.parametrize("name", ["gateway.py", "broker.py"])
def test_it_is_under_100_lines(name):
    assert len((ROOT / "docs/examples" / name).read_text().splitlines()) < 100


def test_gateway_and_broker_survive_a_sidecar_restart(lab, example):
    sidecar = lab.sidecar(*QUICK_RECOVERY)
    gateway = example("gateway.py", sidecar.endpoint)
    broker = example("broker.py", sidecar.endpoint, 3000)
    until(broker.stdout)
    sidecar.kill()
    assert len(broker.json_lines()) < 3000, "the kill must find work in flight"
    sidecar.start()
    assert_all_squared_once(broker, 3000)
    gateway.wait_for_stderr("opening a new session")


def test_gateway_reclaims_the_result_that_it_could_not_report(lab, example):
    # Jobs offered again are held for longer than the test, so only a reclaim can finish one.
    sidecar = lab.sidecar(*QUICK_HEARTBEATS, "--reclaim-window", "10m")
    command = (sys.executable, "-B", "-c", GATEWAY_THAT_WAITS_FOR_STDIN, sidecar.endpoint)
    gateway = lab.spawn(*command, cwd=ROOT / "docs/examples", stdin=subprocess.PIPE)
    broker = example("broker.py", sidecar.endpoint, 1)
    with gateway.popen.stdin:
        until(gateway.stdout)
        sidecar.restart()
    assert_all_squared_once(broker, 1)
    assert gateway.stdout() == "running\n"


def test_broker_offers_again_what_a_full_sidecar_returns(lab, example):
    sidecar = lab.sidecar(*QUICK_RECOVERY, "--job-memory", "64KiB", "--max-job-bytes", "1KiB")
    broker = example("broker.py", sidecar.endpoint, 500)
    # 500 jobs are five offers.
    until(lambda: sidecar.metric("commands_total", op="offer") > 5)
    example("first_worker.cpp", sidecar.endpoint)
    assert_all_squared_once(broker, 500)


def test_gateway_comes_back_after_a_pause_and_fails_a_bad_job(lab, example):
    sidecar = lab.sidecar(*QUICK_RECOVERY)
    gateway = example("gateway.py", sidecar.endpoint)
    until(sidecar.subscribed_gateways)
    gateway.signal(signal.SIGSTOP)
    until(lambda: not sidecar.subscribed_gateways())
    gateway.signal(signal.SIGCONT)
    jobs = lab.job_file({"job_type": "square", "variables": {"n": n}} for n in ["x", 2**40, 3])
    events = lab.run("activate", "--connect", sidecar.endpoint, jobs).json_lines()
    assert [event["event"] for event in events] == ["failed", "failed", "completed"]


def test_tap_sees_jobs_and_takes_none(lab, example):
    sidecar = lab.sidecar(*QUICK_RECOVERY)
    tap = example("tap.py", sidecar.push)
    example("first_worker.cpp", sidecar.endpoint)

    def tapped():
        pushes = map(ast.literal_eval, tap.stdout().split("\n")[:-1])
        return [job["variables"]["n"] for push in pushes for group in push.get("groups", []) for job in group["jobs"]]

    until(tap.stdout)
    sidecar.restart()
    seen_before = len(tap.stdout())
    until(lambda: sidecar.subscribed_gateways() and len(tap.stdout()) > seen_before)
    assert_all_squared_once(example("broker.py", sidecar.endpoint, 3), 3)
    until(lambda: tapped() == [1, 2, 3])


def test_broker_takes_an_operators_cancel_as_final(lab, example):
    sidecar = lab.sidecar()
    broker = example("broker.py", sidecar.endpoint, 1)
    until(lambda: sidecar.metric("jobs_waiting") == 1)
    assert lab.jobstream("cancel", "--connect", sidecar.endpoint, 1).wait() == 0
    assert broker.wait() == 0
    assert [event["reason"] for event in broker.json_lines()] == ["cancelled"]


def test_gateway_keeps_its_session_through_a_job_longer_than_the_timeout(lab, example):
    sidecar = lab.sidecar("--heartbeat-interval", "100ms", "--heartbeat-timeout", "3s")
    gateway = example("gateway.py", sidecar.endpoint)
    until(sidecar.subscribed_gateways)
    epoch = sidecar.status()["gateways"][0]["epoch"]
    jobs = lab.job_file({"job_type": "square", "variables": each} for each in [{"n": 2, "sleep_ms": 5000}, {"n": 3}])
    events = lab.run("activate", "--connect", sidecar.endpoint, jobs).json_lines()
    assert [event["variables"]["square"] for event in events] == [9, 4]
    assert sidecar.status()["gateways"][0]["epoch"] == epoch and gateway.running()


@pytest.mark.parametrize("field", ["variables", "headers"])
def test_a_value_that_msgpack_refuses_costs_the_gateway_and_the_tap_only_its_job(lab, example, context, field):
    sidecar = lab.sidecar("--heartbeat-interval", "100ms")
    example("gateway.py", sidecar.endpoint)
    tap = example("tap.py", sidecar.push)
    until(tap.stdout)
    broker = Peer(context, sidecar.endpoint).hello("broker", "odd")
    assert refusals_of_gateway(broker, field) == REFUSED_BY_MSGPACK
    until(lambda: tap.stdout().count(f"'{field} after ") == len(ODD_VALUES))
    assert tap.stdout().count(f"undecodable {field}") == len(REFUSED_BY_MSGPACK)
    assert sidecar.metric("jobs_requeued_total") == 0


def test_broker_prints_every_result_whatever_it_holds(lab, example, context):
    sidecar = lab.sidecar()
    gateway = Peer(context, sidecar.endpoint).hello("gateway", "odd").subscribe().add_worker("square")
    broker = example("broker.py", sidecar.endpoint, 2 * len(ODD_VALUES))
    names = {}
    for name, value in ODD_VALUES.items():
        odd, plain = gateway.take_jobs(2)
        names[odd["key"]] = name
        results = [{"lease": odd["lease"], "variables": {"odd": PLACEHOLDER}}, {"lease": plain["lease"]}]
        call_with(gateway, value, "complete", jobs=results)
    assert broker.wait() == 0, broker.stderr()
    events = broker.json_lines()
    assert [event["event"] for event in events] == ["completed"] * 2 * len(ODD_VALUES)
    shown_as_undecodable = {names[event["key"]] for event in events if "undecodable variables" in str(event)}
    assert shown_as_undecodable == REFUSED_BY_MSGPACK
