"""Gateways that serve several sidecars share their slots, and keep no job that they cannot start."""

import signal

import pytest
from support.lab import free_port, until

HEARTBEATS = ["--heartbeat-interval", "200ms", "--heartbeat-timeout", "1500ms"]


def work(lab, endpoints, *flags):
    return lab.jobstream("work", *(f"--connect={endpoint}" for endpoint in endpoints), "--type", "t", *flags)


def total(sidecars, metric):
    return sum(sidecar.metric(metric) for sidecar in sidecars)


class Surplus:
    """Three sidecars have each pushed a job to one gateway's only slot. A lost attempt would end a job for good."""

    def __init__(self, lab, gate, connect):
        self.lab, self.gate = lab, gate
        self.sidecars = [lab.sidecar("--max-attempts", 1, "--heartbeat-timeout", "1m") for _ in range(3)]
        self.gateway = self.add_gateway()
        until(lambda: total(self.sidecars, "slots_free") == 3)
        self.gateway.signal(signal.SIGSTOP)
        self.brokers = [connect(sidecar.endpoint).hello("broker", "b") for sidecar in self.sidecars]
        for key, broker in enumerate(self.brokers):
            broker.ok("offer", jobs=[{"key": key, "job_type": "t"}])
        assert total(self.sidecars, "jobs_active") == 3

    def add_gateway(self):
        return work(self.lab, [each.endpoint for each in self.sidecars], "--capacity", 1, *self.gate.command)

    def assert_each_job_runs_once(self):
        self.gate.open()
        assert [broker.take_events(1)[0]["event"] for broker in self.brokers] == ["completed"] * 3
        assert sorted((key, attempt) for key, attempt, _ in self.gate.starts()) == [("0", 1), ("1", 1), ("2", 1)]


@pytest.fixture
def surplus(lab, gate, connect):
    return Surplus(lab, gate, connect)


def test_jobs_that_a_gateway_cannot_start_go_to_idle_ones(surplus, gate):
    surplus.add_gateway(), surplus.add_gateway()
    until(lambda: total(surplus.sidecars, "slots_free") == 6)
    surplus.gateway.signal(signal.SIGCONT)
    gate.wait_for_starts(3)
    surplus.assert_each_job_runs_once()


def test_they_count_as_waiting_and_go_to_gateways_that_come_later(surplus, gate):
    surplus.gateway.signal(signal.SIGCONT)
    gate.wait_for_starts(1)
    until(lambda: (total(surplus.sidecars, "jobs_waiting"), total(surplus.sidecars, "jobs_active")) == (2, 1))
    assert total(surplus.sidecars, "jobs_declined_total") == 2
    for count in (2, 3):
        surplus.add_gateway()
        gate.wait_for_starts(count)
    surplus.assert_each_job_runs_once()


def test_one_capacity_serves_three_sidecars(lab, gate):
    sidecars = [lab.sidecar(*HEARTBEATS, "--max-attempts", 1) for _ in range(3)]
    frozen, late, down = lab.sidecar(), sidecars[2], f"localhost:{free_port()}"
    frozen.signal(signal.SIGSTOP)
    late.kill()
    endpoints = [down, frozen.endpoint, *(sidecar.endpoint for sidecar in sidecars)]
    gateway = work(lab, endpoints, "--capacity", 2, "--lease", "900ms", *gate.command)
    late.start()
    sidecars[1].restart()
    until(lambda: all(sidecar.subscribed_gateways() for sidecar in sidecars))

    def offer(index):
        jobs = lab.job_file({"key": f"{index}-{n}", "job_type": "t"} for n in range(8))
        activator = lab.jobstream("activate", "--connect", sidecars[index].endpoint, jobs)
        until(lambda: total(sidecars, "jobs_waiting") == 8 * (index + 1) - 2)
        return activator

    # One busy broker gets the whole capacity, and the other jobs wait in their sidecars for longer than a lease.
    activators = [offer(0)]
    assert [key[0] for key, _, _ in gate.wait_for_starts(2)] == ["0", "0"]
    for index in (1, 2):
        extensions = sidecars[0].metric("commands_total", op="extend")
        until(lambda before=extensions: sidecars[0].metric("commands_total", op="extend") >= before + 3)
        activators.append(offer(index))

    for finished in range(24):
        starts = gate.wait_for_starts(min(finished + 2, 24))
        assert len(starts) <= finished + 2
        gate.open(starts[finished][0])
    assert [activator.wait() for activator in activators] == [0, 0, 0]
    assert [attempt for _, attempt, _ in gate.starts()] == [1] * 24
    # Each slot that came free went to the job that had waited longest, whichever sidecar had it.
    assert "".join(key[0] for key, _, _ in gate.starts()) == "0" * 8 + "1" * 8 + "2" * 8
    assert total(sidecars, "jobs_requeued_total") == 0
    for unreachable in (frozen.endpoint, down):
        gateway.wait_for_stderr(unreachable)


def test_unconfirmed_results_that_fill_their_memory_stop_new_jobs(lab, connect):
    sidecar = lab.sidecar()
    work(lab, [sidecar.endpoint], "--capacity", 1, "--result-memory", "64KiB", "--", "cat")
    broker = connect(sidecar.endpoint).hello("broker", "b", features=["confirmations"])
    broker.ok("offer", jobs=[{"key": key, "job_type": "t", "variables": {"v": "x" * 40_000}} for key in range(8)])
    events = broker.take_events(2)
    until(lambda: sidecar.metric("jobs_active") == sidecar.metric("slots_free") == 0)
    assert sidecar.metric("jobs_waiting") >= 5

    for count in range(8):
        event = events[count] if count < len(events) else broker.take_events(1)[0]
        assert event["event"] == "completed"
        broker.ok("confirm", jobs=[{"key": event["key"], "run": event["run"]}])
    assert sidecar.metric("jobs_finished_total") == 8
