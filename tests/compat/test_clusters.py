"""What a cluster gains needs new parts. Beside a released one, the rest works as in the release."""

import signal

import pytest
from compat.versions import CURRENT, mixes
from support.lab import until


def work(lab, version, sidecars, *flags):
    connect = [f"--connect={sidecar.endpoint}" for sidecar in sidecars]
    return lab.jobstream("work", *connect, "--type", "t", *flags, program=version.program)


def activate(lab, sidecar, keys, *flags, version=CURRENT):
    jobs = lab.job_file({"key": key, "job_type": "t"} for key in keys)
    return lab.jobstream("activate", "--connect", sidecar.endpoint, *flags, jobs, program=version.program)


@mixes("sidecar", "gateway")
def test_one_capacity_serves_a_sidecar_of_each_version(lab, mix, gate):
    """A lost attempt would end a job, and the lease is shorter than the wait for the slot."""
    sidecars = [mix.sidecar("--max-attempts", 1)]
    mix.switch("sidecar")
    sidecars.append(mix.sidecar("--max-attempts", 1))
    work(lab, mix.version("gateway"), sidecars, "--capacity", 1, "--lease", "900ms", *gate.command)
    until(lambda: all(sidecar.subscribed_gateways() for sidecar in sidecars))
    brokers = [activate(lab, sidecar, range(4 * index, 4 * index + 4)) for index, sidecar in enumerate(sidecars)]
    until(lambda: max(sidecar.metric("commands_total", op="extend") for sidecar in sidecars) >= 4)
    for finished in range(8):
        starts = gate.wait_for_starts(finished + 1)
        assert len(starts) == finished + 1
        gate.open(starts[-1][0])
    assert [broker.wait() for broker in brokers] == [0, 0]
    assert sorted((int(key), attempt) for key, attempt, _ in gate.starts()) == [(key, 1) for key in range(8)]


@mixes("sidecar", "gateway", "broker")
def test_one_name_without_a_term_is_two_brokers_on_two_sidecars(lab, mix, gate):
    sidecars = [mix.sidecar("--reclaim-window", "200ms"), lab.sidecar("--reclaim-window", "200ms")]
    work(lab, mix.version("gateway"), sidecars, "--capacity", 2, *gate.command)
    brokers = [activate(lab, each, [1], "--name", "b", "--again", version=mix.version("broker")) for each in sidecars]
    starts = gate.wait_for_starts(2)
    gate.open()
    assert [broker.wait() for broker in brokers] == [0, 0]
    assert {broker.json_lines()[0]["variables"]["pid"] for broker in brokers} == {pid for _, _, pid in starts}


@pytest.mark.parametrize("released", ["first sidecar", "second sidecar", "gateway"])
def test_a_partition_that_moves_past_a_released_part_loses_no_job(lab, gate, release, released):
    """Its running job may start again, as in the release."""

    def version(part):
        return release if part == released else CURRENT

    parts = ("first sidecar", "second sidecar")
    first, second = (lab.sidecar("--reclaim-window", "500ms", program=version(part).program) for part in parts)
    work(lab, version("gateway"), [first, second], "--capacity", 2, *gate.command)
    leader = activate(lab, first, range(4), "--name", "p1", "--term", 1)
    gate.wait_for_starts(2)
    leader.kill()
    leader = activate(lab, second, range(4), "--name", "p1", "--term", 2, "--again")
    until(lambda: second.metric("jobs_waiting") + second.metric("jobs_active") == 4)
    gate.open()
    assert leader.wait() == 0, leader.stderr()
    assert sorted(event["key"] for event in leader.json_lines()) == [0, 1, 2, 3]


def test_a_restarted_sidecar_holds_the_job_of_a_released_gateway_that_is_late(lab, gate, release):
    """A new gateway's answer says nothing of the released one's job."""
    sidecar = lab.sidecar("--reclaim-window", "0")
    old = work(lab, release, [sidecar], "--capacity", 1, *gate.command)
    broker = activate(lab, sidecar, [1])
    gate.wait_for_starts(1)
    work(lab, CURRENT, [sidecar], "--capacity", 1, *gate.command)
    until(lambda: sidecar.metric("slots_free") == 1)
    old.signal(signal.SIGSTOP)
    sidecar.arguments[-1] = "10m"
    sidecar.restart()
    until(lambda: sidecar.metric("commands_total", op="answer") and sidecar.metric("jobs_waiting") == 1)
    assert "it is held" in lab.run("job", 1, "--connect", sidecar.endpoint).stdout()
    old.signal(signal.SIGCONT)
    gate.open()
    assert broker.wait() == 0 and len(gate.starts()) == 1


def test_a_new_gateway_discovers_a_released_sidecar(lab, gate, release, resolver):
    sidecar = lab.sidecar(program=release.program)
    resolver.answer("sidecars.test", "127.0.0.1")
    discover = ["--discover", sidecar.endpoint.replace("127.0.0.1", "sidecars.test")]
    lab.jobstream("work", *discover, "--type", "t", *gate.command, env=resolver.environment)
    broker = activate(lab, sidecar, [1])
    gate.wait_for_starts(1)
    sidecar.restart()
    until(lambda: sidecar.metric("jobs_active") == 1)
    resolver.answer("sidecars.test")
    until(lambda: sidecar.metric("workers") == 0)
    gate.open()
    assert broker.wait() == 0 and len(gate.starts()) == 1
