"""Old and new operator commands against old and new sidecars."""

import json
import re

import pytest
from compat.versions import mixes
from support.lab import until

pytestmark = mixes("sidecar", "operator")


@pytest.fixture
def sidecar(lab, mix, gate, release):
    """Job 1 runs on the gateway "gw", and job 2 waits for its only slot."""
    made = mix.sidecar()
    connect = ["--connect", made.endpoint]
    work = ["work", *connect, "--type", "t", "--name", "gw", "--capacity", 1, *gate.command]
    lab.jobstream(*work, program=release.program)
    lab.jobstream("activate", *connect, "--name", "b", lab.job_file([{"job_type": "t"}] * 2), program=release.program)
    gate.wait_for_starts(1)
    until(lambda: made.metric("jobs_waiting") == 1)
    return made


def ask(mix, sidecar, *arguments):
    command = mix.run("operator", *arguments, "--connect", sidecar.endpoint)
    assert command.code == 0, command.stderr()
    return command.stdout()


def ask_for_json(mix, sidecar, *arguments):
    (answer,) = json.loads(ask(mix, sidecar, *arguments, "--json"))["sidecars"]
    assert answer["endpoint"] == sidecar.endpoint
    return answer


def test_status(mix, sidecar):
    status = ask_for_json(mix, sidecar, "status")
    assert [broker["name"] for broker in status["brokers"]] == ["b"]
    assert [(each["job_type"], each["waiting"], each["active"]) for each in status["job_types"]] == [("t", 1, 1)]
    (worker,) = status["gateways"][0]["streams"][0]["workers"]
    assert (worker["capacity"], worker["active"], worker["revoked"]) == (1, 1, 0)
    assert re.search(rf"{re.escape(worker['worker_id'])} +gw +t ", ask(mix, sidecar, "status"))


def test_job(mix, sidecar):
    (running,), (waiting,) = (ask_for_json(mix, sidecar, "job", key)["jobs"] for key in (1, 2))
    assert (running["state"], running["broker"], running["gateway"], running["attempt"]) == ("active", "b", "gw", 1)
    assert (waiting["state"], waiting["why"]) == ("waiting", "workers_busy")
    assert 'gateway "gw"' in ask(mix, sidecar, "job", 1) and "busy" in ask(mix, sidecar, "job", 2)
    assert mix.run("operator", "job", 3, "--connect", sidecar.endpoint).code == 1


def test_evict(mix, sidecar):
    assert mix.run("operator", "evict", "gw", "--epoch", "older", "--connect", sidecar.endpoint).code == 1
    answer = ask_for_json(mix, sidecar, "evict", "gw")
    assert (answer["evicted"], answer["removed"]) == (True, 1)
    assert sidecar.metric("sessions_ended_total", reason="evicted") == 1


def test_drain(mix, sidecar, gate):
    drain = mix.start("operator", "drain", "--connect", sidecar.endpoint)
    until(lambda: sidecar.get("/readyz")[0] == 503)
    assert drain.running()
    gate.open()
    assert (drain.wait(), sidecar.wait()) == (0, 0)


def test_tap(mix, sidecar, gate):
    tap = mix.start("operator", "tap", "--json", "--push", sidecar.push)
    tap.wait_for_stderr("listening")
    # The tap's subscription has arrived once a later connection has been answered.
    ask(mix, sidecar, "status")
    gate.open()
    assert [(job["key"], job["job_type"], job["attempt"]) for job in until(tap.json_lines)] == [(2, "t", 1)]
