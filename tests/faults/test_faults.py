"""The same faults for every kind of gateway.

A driver is started as `DRIVER GATE ENDPOINT...`, and serves the type "t" with two slots and a hold of a minute. Its
handler prints `started KEY`, and completes the job with its variables once the file GATE exists. If the job is revoked
first, it prints `stopped KEY`. SIGTERM closes the gateway gracefully.
"""

import os
import signal
import sys
from pathlib import Path

import pytest
from support.lab import BUILD, free_port, until
from support.proxy import Proxy
from support.work import activate, events_by_key

HERE = Path(__file__).parent
PROGRAMS = {
    "c++": [BUILD / "tests/cpp_driver"],
    "c": [BUILD / "tests/c_driver"],
    "python-async": [sys.executable, HERE / "driver.py", "async"],
    "python-plain": [sys.executable, HERE / "driver.py", "plain"],
}
# Two of them run, and the third waits.
JOBS = [{"key": key, "variables": {"n": key}} for key in (1, 2, 3)]
COMPLETED = {job["key"]: {"event": "completed", "variables": job["variables"]} for job in JOBS}


class Driver:
    def __init__(self, lab, kind, endpoints):
        self.gate = lab.folder / f"gate-{len(lab.processes)}"
        if kind == "http":
            port = free_port()
            self.handlers = lab.spawn(sys.executable, HERE / "service.py", self.gate, port)
            connect = [word for endpoint in endpoints for word in ("--connect", endpoint)]
            worker = ["--type", "t", "--capacity", 2, "--reclaim", "60s", "--url", f"http://127.0.0.1:{port}/"]
            self.gateway = lab.jobstream("work", *connect, *worker)
        else:
            environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
            self.gateway = self.handlers = lab.spawn(*PROGRAMS[kind], self.gate, *endpoints, env=environment)

    def keys(self, what):
        lines = [line.split() for line in self.handlers.stdout().split("\n")[:-1]]
        return sorted(int(key) for told, key in lines if told == what)

    def wait_until_started(self, *keys):
        until(lambda: len(self.keys("started")) >= len(keys))
        assert self.keys("started") == list(keys)

    def assert_each_job_ran_once(self, broker):
        self.gate.touch()
        assert events_by_key(broker) == COMPLETED
        assert (self.keys("started"), self.keys("stopped")) == ([1, 2, 3], [])


@pytest.fixture(params=[*PROGRAMS, "http"])
def start_driver(request, lab):
    return lambda *endpoints: Driver(lab, request.param, endpoints)


@pytest.mark.parametrize("jobs_end", ["afterwards", "meanwhile"])
def test_sidecar_killed(lab, start_driver, jobs_end):
    sidecar = lab.sidecar()
    driver = start_driver(sidecar.endpoint)
    broker = activate(lab, sidecar, JOBS)
    driver.wait_until_started(1, 2)
    sidecar.kill()
    if jobs_end == "meanwhile":
        driver.gate.touch()
    sidecar.start()
    until(lambda: sidecar.metric("commands_total", op="reclaim") > 0)
    driver.assert_each_job_ran_once(broker)


def test_partition_moved(lab, start_driver):
    old_home, new_home = lab.sidecar(), lab.sidecar()
    driver = start_driver(old_home.endpoint, new_home.endpoint)
    until(new_home.subscribed_gateways)
    old_leader = activate(lab, old_home, JOBS, "--name", "p1", "--term", 1)
    driver.wait_until_started(1, 2)
    new_leader = activate(lab, new_home, JOBS, "--name", "p1", "--term", 2, "--again")
    assert events_by_key(old_leader, exit_code=1) == {key: {"event": "abandoned"} for key in COMPLETED}
    driver.assert_each_job_ran_once(new_leader)


def test_connection_cut(lab, start_driver):
    sidecar = lab.sidecar()
    link = lab.enter_context(Proxy(sidecar.endpoint))
    driver = start_driver(link.endpoint)
    broker = activate(lab, sidecar, JOBS)
    driver.wait_until_started(1, 2)
    link.cut()
    until(lambda: sidecar.metric("commands_total", op="reclaim") > 0)
    driver.assert_each_job_ran_once(broker)


def test_job_cancelled(lab, start_driver):
    sidecar = lab.sidecar()
    driver = start_driver(sidecar.endpoint)
    broker = activate(lab, sidecar, JOBS)
    driver.wait_until_started(1, 2)
    assert lab.run("cancel", 1, "--connect", sidecar.endpoint).code == 0
    # The third job needs the first one's slot.
    driver.wait_until_started(1, 2, 3)
    until(lambda: driver.keys("stopped"))
    driver.gate.touch()
    assert events_by_key(broker, exit_code=1) == {**COMPLETED, 1: {"event": "returned", "reason": "cancelled"}}
    assert (driver.keys("started"), driver.keys("stopped")) == ([1, 2, 3], [1])


def test_graceful_stop(lab, start_driver):
    sidecar = lab.sidecar()
    leaving = start_driver(sidecar.endpoint)
    broker = activate(lab, sidecar, JOBS)
    leaving.wait_until_started(1, 2)
    leaving.gateway.signal(signal.SIGTERM)
    until(lambda: not any(gateway["streams"] for gateway in sidecar.status()["gateways"]))
    leaving.gate.touch()
    assert leaving.gateway.wait() == 0, leaving.gateway.stderr()
    assert (leaving.keys("started"), leaving.keys("stopped")) == ([1, 2], [])

    heir = start_driver(sidecar.endpoint)
    heir.gate.touch()
    assert events_by_key(broker) == COMPLETED
    assert heir.keys("started") == [3]
