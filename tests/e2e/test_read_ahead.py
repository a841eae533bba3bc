"""`activate` reads on past a backlog. Large jobs fill a lane's 64 MiB sooner than small ones fill its 100,000."""

import json
import os
import subprocess

import pytest
from support.lab import until
from support.work import activate

pytestmark = pytest.mark.heavy
LARGE = {"variables": {"v": "x" * 2**19}}
LARGE_JOBS_IN_A_LANE = 128


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


def take_and_complete(gateway, count):
    jobs = gateway.take_jobs(count)
    gateway.ok("complete", jobs=[{"lease": job["lease"]} for job in jobs])
    return jobs


def pipe_to_activate(lab, sidecar, jobs, *flags, **options):
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, *flags, stdin=subprocess.PIPE, **options)
    activator.popen.stdin.writelines(json.dumps({"job_type": "t", **job}).encode() + b"\n" for job in jobs)
    activator.popen.stdin.flush()
    return activator


def test_an_urgent_job_overtakes_a_backlog_of_any_length(lab, sidecar, connect):
    activate(lab, sidecar, [*[{}] * 130_000, {"key": "urgent", "priority": 1}])
    until(lambda: sidecar.metric("jobs_waiting") == 100_001, seconds=120)
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 2)
    assert [job["key"] for job in gateway.take_jobs(2)] == ["urgent", 1]


@pytest.mark.parametrize("other", [{"concurrency_key": "b"}, {}, {"job_type": "u", "concurrency_key": "a"}])
def test_a_blocked_key_delays_no_other_and_keeps_its_order(lab, sidecar, connect, other):
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe()
    gateway.add_worker("t", 4, fetch_variables=["none"]).add_worker("u", worker_id="w2")
    activator = pipe_to_activate(lab, sidecar, [*[{"concurrency_key": "a", **LARGE}] * 140, other])
    first, overtaking = gateway.take_jobs(2)
    assert (first["key"], overtaking["key"]) == (1, 141)
    gateway.ok("complete", jobs=[{"lease": job["lease"]} for job in (first, overtaking)])
    assert [take_and_complete(gateway, 1)[0]["key"] for _ in range(139)] == list(range(2, 141))
    activator.popen.stdin.close()
    assert activator.wait() == 0 and len(activator.json_lines()) == 141


@pytest.mark.parametrize("can_write", [True, False])
def test_deferred_jobs_wait_in_a_file_or_else_in_memory(lab, sidecar, connect, can_write):
    environment = {**os.environ, "TMPDIR": str(lab.folder if can_write else lab.folder / "missing")}
    activator = pipe_to_activate(lab, sidecar, [*[LARGE] * 320, {"job_type": "u"}], env=environment)
    until(lambda: sidecar.metric("jobs_waiting") == LARGE_JOBS_IN_A_LANE + 1)
    assert (activator.proc_status("VmRSS") < 128 * 1024) == can_write
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 1)
    for key in range(1, 321):
        (job,) = take_and_complete(gateway, 1)
        assert job["key"] == key and job["variables"] == LARGE["variables"]


def test_deferred_jobs_are_cancelled_after_a_bad_line(lab, sidecar):
    activator = pipe_to_activate(lab, sidecar, [*[LARGE] * 140, {"priority": "high"}])
    assert activator.wait() == 2 and "line 141: priority must be" in activator.stderr()
    assert sorted(event["key"] for event in activator.json_lines()) == list(range(1, 141))


def test_deferred_jobs_are_abandoned_by_a_deposed_broker(lab, sidecar, connect):
    activator = pipe_to_activate(lab, sidecar, [*[LARGE] * 140, {"job_type": "u"}], "--name", "b", "--term", 1)
    until(lambda: sidecar.metric("jobs_waiting") == LARGE_JOBS_IN_A_LANE + 1)
    connect(sidecar.endpoint).hello("broker", "b", term=2)
    assert activator.wait() == 1
    assert [event["event"] for event in activator.json_lines()] == ["abandoned"] * 141


def test_a_deferred_job_cannot_take_the_key_of_an_open_one(lab, sidecar, connect):
    jobs = [*[LARGE] * LARGE_JOBS_IN_A_LANE, {"key": "twice"}, *[{}] * 33_000, {"job_type": "u", "key": "twice"}]
    activator = pipe_to_activate(lab, sidecar, jobs)
    until(lambda: sidecar.metric("jobs_waiting") == LARGE_JOBS_IN_A_LANE + 1)
    take_and_complete(connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 1), 1)
    assert activator.wait() == 2 and 'the key "twice" is repeated' in activator.stderr()
    assert len(activator.json_lines()) == len(jobs) - 1


def test_a_file_may_have_a_hundred_thousand_tenants(lab, sidecar, connect):
    activator = activate(lab, sidecar, [{"tenant": f"customer-{n}"} for n in range(100_000)])
    until(lambda: sidecar.metric("jobs_waiting") == 100_000, seconds=120)
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 5000, all_tenants=True)
    for _ in range(20):
        take_and_complete(gateway, 5000)
    assert activator.wait() == 0 and activator.stdout().count('"completed"') == 100_000
