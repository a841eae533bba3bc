"""How long a broken session's jobs are held, and which breaks a running job survives.

The sleeps here are the lengths of runs and of faults. None waits for anything.
"""

import signal
import time

import pytest
from support.lab import until
from support.proxy import Proxy

RUN_S = 3
CREATED = ["--namespace", "run-7"]


class RunningJob:
    """Its gateway and its broker each reach the sidecar through a proxy. A second gateway is idle."""

    def __init__(self, lab, gate, sidecar_flags=(), gateway_flags=(), namespace=()):
        self.lab, self.gate, self.namespace = lab, gate, namespace
        self.sidecar = lab.sidecar(*sidecar_flags)
        self.gateway_link, self.broker_link = (lab.enter_context(Proxy(self.sidecar.endpoint)) for _ in range(2))
        work = ["work", "--type", "t", "--capacity", 1, *namespace, "--connect"]
        self.gateway = lab.jobstream(*work, self.gateway_link.endpoint, *gateway_flags, *gate.command)
        self.broker = self.start_broker()
        gate.wait_for_starts(1)
        lab.jobstream(*work, self.sidecar.endpoint, *gate.command)
        until(lambda: self.sidecar.metric("slots_free") == 1)

    def start_broker(self, *flags):
        flags = [*flags, *self.namespace, "--create"] if self.namespace else flags
        jobs = self.lab.job_file([{"job_type": "t"}])
        return self.lab.jobstream("activate", "--connect", self.broker_link.endpoint, "--name", "b", *flags, jobs)

    def wait_for_reclaims(self, count):
        until(lambda: self.sidecar.metric("commands_total", op="reclaim") >= count)

    def assert_the_first_run_counts(self):
        self.gate.open()
        assert self.broker.wait() == 0, self.broker.stderr()
        ((_, _, pid),) = self.gate.starts()
        assert self.broker.outcomes() == [{"event": "completed", "key": 1, "variables": {"pid": pid}}]

    def seconds_from_a_kill_to_the_next_start(self):
        killed_at = time.monotonic()
        self.gateway.kill()
        self.gate.wait_for_starts(2)
        return time.monotonic() - killed_at


def test_by_default_a_job_is_held_for_as_long_as_it_had_run(lab, gate):
    job = RunningJob(lab, gate)
    time.sleep(RUN_S)
    assert job.seconds_from_a_kill_to_the_next_start() >= RUN_S


@pytest.mark.parametrize(
    "flags", [["--reclaim", "250ms"], ["--session-timeout", "500ms"]], ids=["a hold that is set", "twice the timeout"]
)
def test_a_hold_grows_no_further_than(lab, gate, flags):
    job = RunningJob(lab, gate, ["--heartbeat-interval", "100ms"], flags)
    time.sleep(RUN_S)
    assert job.seconds_from_a_kill_to_the_next_start() < RUN_S


def test_a_job_survives_more_cuts_than_it_has_attempts(lab, gate):
    job = RunningJob(lab, gate, ["--max-attempts", 2])
    time.sleep(RUN_S)
    for count in range(1, 5):
        with job.gateway_link.down():
            time.sleep(0.5)
        job.wait_for_reclaims(count)
    job.assert_the_first_run_counts()


def test_the_back_off_after_many_short_sessions_does_not_outlast_the_hold(lab, gate):
    job = RunningJob(lab, gate, gateway_flags=["--reclaim", "1s"])
    for count in range(1, 16):
        job.gateway_link.cut()
        job.wait_for_reclaims(count)
    job.assert_the_first_run_counts()


def test_a_job_survives_a_cut_during_a_drain(lab, gate):
    job = RunningJob(lab, gate, ["--drain-timeout", "10m"], ["--reclaim", "1m"])
    job.sidecar.signal(signal.SIGTERM)
    until(lambda: job.sidecar.get("/readyz")[0] == 503)
    job.gateway_link.cut()
    job.wait_for_reclaims(1)
    job.assert_the_first_run_counts()
    assert job.sidecar.wait() == 0


@pytest.mark.parametrize("fault", ["cut", "restart"])
def test_a_job_in_a_created_namespace_survives_its_brokers(lab, gate, fault):
    job = RunningJob(lab, gate, namespace=CREATED)
    with job.broker_link.down():
        until(lambda: job.sidecar.metric("leases_unmatched") == 1)
        if fault == "restart":
            job.broker.kill()
            job.broker = job.start_broker("--again")
    until(lambda: job.sidecar.metric("jobs_active") == 1)
    job.assert_the_first_run_counts()
    until(lambda: "run-7" not in job.sidecar.get("/metrics")[1])


def test_a_brokers_bye_closes_its_namespace_though_a_job_runs(lab, gate, connect):
    sidecar = lab.sidecar()
    broker = connect(sidecar.endpoint).hello("broker", "b", namespace="run-7", create=True)
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    lab.jobstream("work", "--type", "t", *CREATED, "--connect", sidecar.endpoint, *gate.command)
    gate.wait_for_starts(1)
    broker.ok("bye")
    assert "run-7" not in sidecar.get("/metrics")[1]
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="namespace_closed") == 1
