"""A running command starts only once, whatever goes away and comes back around it, and no job waits needlessly."""

import signal

import pytest
from support.lab import free_port, until
from support.proxy import Proxy

HEARTBEATS = ["--heartbeat-interval", "200ms", "--heartbeat-timeout", "1500ms"]


@pytest.mark.parametrize(
    "fault", ["sidecar", "broker", "both", "stall", "cut push", "cut commands", "silence push", "silence commands"]
)
def test_a_running_job_starts_only_once(lab, gate, fault):
    push = f"tcp://127.0.0.1:{free_port()}"
    proxies = {"push": lab.enter_context(Proxy(push))}
    sidecar = lab.sidecar(*HEARTBEATS, "--advertise-push", proxies["push"].endpoint, push=push)
    proxies["commands"] = lab.enter_context(Proxy(sidecar.endpoint))
    # The hold is longer than the default so that a busy machine cannot outlast it.
    work = ["work", "--type", "t", "--reclaim", "10s", "--connect"]
    gateway = lab.jobstream(*work, proxies["commands"].endpoint, *gate.command)
    activate = ["activate", "--connect", sidecar.endpoint, "--name", "b", lab.job_file([{"job_type": "t"}])]
    activator = lab.jobstream(*activate)
    ((_, _, pid),) = gate.wait_for_starts(1)
    lab.jobstream(*work, sidecar.endpoint, *gate.command)
    until(lambda: len(sidecar.subscribed_gateways()) == 2)

    if fault in ("broker", "both"):
        activator.kill()
    if fault in ("sidecar", "both"):
        sidecar.restart()
    if fault in ("broker", "both"):
        activator = lab.jobstream(*activate, *(["--again"] if fault == "both" else []))
        until(lambda: sidecar.metric("commands_total", op="offer") == (1 if fault == "both" else 2))
    if fault == "stall":
        sidecar.signal(signal.SIGSTOP)
        gateway.wait_for_stderr("lost the session")
        sidecar.signal(signal.SIGCONT)
    if " " in fault:
        action, connection = fault.split()
        getattr(proxies[connection], action)()
    if fault != "broker":
        until(lambda: sidecar.metric("commands_total", op="reclaim") >= 1)

    gate.open()
    assert activator.wait() == 0
    assert activator.outcomes() == [{"event": "completed", "key": 1, "variables": {"pid": pid}}]
    assert len(gate.starts()) == 1


def test_a_result_from_while_the_sidecar_was_away_counts(lab, gate):
    sidecar = lab.sidecar()
    gateway = lab.jobstream("work", "--type", "t", "--connect", sidecar.endpoint, *gate.command)
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}]))
    gate.wait_for_starts(1)
    sidecar.kill()
    gate.open()
    until(lambda: not gateway.has_children())
    sidecar.start()
    assert activator.wait() == 0 and len(gate.starts()) == 1


class Backlog:
    """One job runs and three wait.

    The reclaim window outlasts the test, so only the gateways' answers can end their hold at the next sidecar.
    """

    def __init__(self, lab, gate, *broker_flags):
        self.lab, self.gate = lab, gate
        self.sidecars = [lab.sidecar("--drain-timeout", "100ms", "--reclaim-window", "10m") for _ in range(2)]
        self.gateway = self.add_gateway()
        until(lambda: all(sidecar.subscribed_gateways() for sidecar in self.sidecars))
        self.jobs = lab.job_file([{"job_type": "t"}] * 4)
        self.broker = self.activate(self.sidecars[0], *broker_flags)
        gate.wait_for_starts(1)

    def add_gateway(self):
        connect = [f"--connect={sidecar.endpoint}" for sidecar in self.sidecars]
        return self.lab.jobstream("work", *connect, "--type", "t", "--capacity", 1, *self.gate.command)

    def restart_sidecar(self, stop):
        sidecar = self.sidecars[0]
        sidecar.signal(stop)
        sidecar.wait()
        sidecar.start()

    def activate(self, sidecar, *flags):
        return self.lab.jobstream("activate", "--connect", sidecar.endpoint, "--name", "p1", *flags, self.jobs)

    def assert_it_flows_and_each_job_runs_once(self):
        self.add_gateway()
        self.gate.wait_for_starts(2)
        self.gate.open()
        assert self.broker.wait() == 0, self.broker.stderr()
        assert sorted(key for key, _, _ in self.gate.starts()) == ["1", "2", "3", "4"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM], ids=lambda stop: stop.name)
def test_a_backlog_flows_at_once_after_its_sidecar_restarts(lab, gate, stop):
    backlog = Backlog(lab, gate)
    backlog.restart_sidecar(stop)
    backlog.assert_it_flows_and_each_job_runs_once()


def test_a_backlog_flows_at_once_after_restarts_in_a_row(lab, gate):
    backlog = Backlog(lab, gate)
    sidecar = backlog.sidecars[0]
    for _ in range(2):
        backlog.restart_sidecar(signal.SIGKILL)
        until(lambda: "busy" in lab.run("job", 4, "--connect", sidecar.endpoint).stdout())
    backlog.assert_it_flows_and_each_job_runs_once()


@pytest.mark.parametrize("old_pod", ["is killed", "drains", "lives on"])
def test_a_backlog_flows_at_once_after_its_partition_moves(lab, gate, old_pod):
    backlog = Backlog(lab, gate, "--term", 1)
    (old, new), old_leader = backlog.sidecars, backlog.broker
    if old_pod == "drains":
        old.signal(signal.SIGTERM)
        assert old.wait() == 0
    if old_pod != "lives on":
        old_leader.kill()
        old.kill()
    backlog.broker = backlog.activate(new, "--term", 2, "--again")
    if old_pod == "lives on":
        assert old_leader.wait() == 1 and old_leader.stdout().count("completed") == 0
    backlog.assert_it_flows_and_each_job_runs_once()


def test_a_backlog_waits_for_a_gateway_that_has_not_answered(lab, gate):
    backlog = Backlog(lab, gate)
    sidecar = backlog.sidecars[0]
    backlog.gateway.signal(signal.SIGSTOP)
    backlog.restart_sidecar(signal.SIGKILL)
    backlog.add_gateway()
    until(lambda: sidecar.metric("slots_free") == 1 and sidecar.metric("jobs_waiting") == 4)
    assert "it is held" in lab.run("job", 1, "--connect", sidecar.endpoint).stdout()
    backlog.gateway.signal(signal.SIGCONT)
    backlog.assert_it_flows_and_each_job_runs_once()
