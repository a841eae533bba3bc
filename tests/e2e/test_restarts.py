"""A running command starts only once, whatever goes away and comes back around it."""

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
        until(lambda: "lost the session" in gateway.stderr())
        sidecar.signal(signal.SIGCONT)
    if " " in fault:
        action, connection = fault.split()
        getattr(proxies[connection], action)()
    if fault != "broker":
        until(lambda: sidecar.metric("commands_total", op="reclaim") >= 1)

    gate.open()
    assert activator.wait() == 0
    assert activator.json_lines() == [{"event": "completed", "key": 1, "variables": {"pid": pid}}]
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


def test_one_capacity_serves_three_sidecars(lab, gate):
    sidecars = [lab.sidecar(*HEARTBEATS, "--max-attempts", 1) for _ in range(3)]
    frozen, late, down = lab.sidecar(), sidecars[2], f"localhost:{free_port()}"
    frozen.signal(signal.SIGSTOP)
    late.kill()
    endpoints = [down, frozen.endpoint, *(sidecar.endpoint for sidecar in sidecars)]
    flags = [word for endpoint in endpoints for word in ("--connect", endpoint)]
    gateway = lab.jobstream("work", *flags, "--type", "t", "--capacity", 2, "--lease", "900ms", *gate.command)
    late.start()
    sidecars[1].restart()
    until(lambda: all(sidecar.subscribed_gateways() for sidecar in sidecars))

    def offer(index):
        jobs = lab.job_file({"key": f"{index}-{n}", "job_type": "t"} for n in range(8))
        return lab.jobstream("activate", "--connect", sidecars[index].endpoint, jobs)

    # One busy broker gets the whole capacity.
    activators = [offer(0)]
    assert [key[0] for key, _, _ in gate.wait_for_starts(2)] == ["0", "0"]
    activators += [offer(1), offer(2)]
    until(lambda: all(sidecar.metric("jobs_waiting") >= 6 for sidecar in sidecars))

    # Once a slot has come free, jobs wait inside the gateway, for longer than their lease.
    gate.open(gate.starts()[0][0])
    gate.wait_for_starts(3)
    until(lambda: all(sidecar.metric("commands_total", op="extend") >= 5 for sidecar in sidecars))

    for finished in range(1, 24):
        starts = gate.wait_for_starts(min(finished + 2, 24))
        assert len(starts) <= finished + 2
        gate.open(starts[finished][0])
    assert [activator.wait() for activator in activators] == [0, 0, 0]
    assert [attempt for _, attempt, _ in gate.starts()] == [1] * 24
    assert {key[0] for key, _, _ in gate.starts()[:10]} == {"0", "1", "2"}
    assert all(sidecar.metric("jobs_requeued_total") == 0 for sidecar in sidecars)
    assert frozen.endpoint in gateway.stderr() and down in gateway.stderr()
