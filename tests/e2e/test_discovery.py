"""`--discover`: sidecars on one port of several loopback addresses, behind a name that changes."""

import json
import signal

import pytest
from support.lab import free_port, until

pytestmark = pytest.mark.heavy

NAME = "sidecars.test"


class Service:
    def __init__(self, lab, resolver):
        self.lab, self.resolver, self.port = lab, resolver, free_port()

    def sidecar(self, number, *flags):
        sidecar = self.lab.sidecar(*flags, listen=f"tcp://127.0.0.{number}:{self.port}")
        sidecar.address = f"127.0.0.{number}"
        return sidecar

    def publish(self, *sidecars):
        self.resolver.answer(NAME, *(sidecar.address for sidecar in sidecars))

    def start(self, command, *flags):
        discover = ["--discover", f"{NAME}:{self.port}"]
        return self.lab.jobstream(command, *discover, *flags, env=self.resolver.environment)

    def work(self, *flags):
        return self.start("work", "--type", "t", "--capacity", 4, *flags)

    def activate(self, sidecar, keys, *flags):
        jobs = self.lab.job_file({"key": key, "job_type": "t"} for key in keys)
        return self.lab.jobstream("activate", "--connect", sidecar.endpoint, *flags, jobs)


@pytest.fixture
def service(lab, resolver):
    return Service(lab, resolver)


def test_a_gateway_waits_for_an_empty_name_and_serves_each_address_that_joins(service):
    gateway, sidecars = service.work("--", "true"), []
    gateway.wait_for_stderr(f"cannot resolve {NAME}")
    for number in (2, 3, 4):
        sidecars.append(service.sidecar(number))
        service.publish(*sidecars)
        assert service.activate(sidecars[-1], [1]).wait() == 0
    assert [sidecar.metric("commands_total", op="add_worker") for sidecar in sidecars] == [1, 1, 1]
    gateway.signal(signal.SIGTERM)
    assert gateway.wait() == 0 and gateway.stderr().count("cannot resolve") == 1


def test_an_address_that_leaves_the_name_gets_its_results_and_gives_no_more_jobs(service, gate):
    sidecar = service.sidecar(2)
    service.publish(sidecar)
    gateway = service.work(*gate.command)
    running = service.activate(sidecar, [1])
    ((_, _, pid),) = gate.wait_for_starts(1)
    service.publish()
    until(lambda: sidecar.metric("workers") == 0)
    late = service.activate(sidecar, [2])
    until(lambda: sidecar.metric("jobs_waiting") == 1)

    gate.open()
    assert running.wait() == 0 and running.json_lines()[0]["variables"] == {"pid": pid}
    until(lambda: sidecar.metric("sessions_ended_total", role="gateway", reason="bye") == 1)
    assert gateway.running() and len(gate.starts()) == 1
    service.publish(sidecar)
    assert late.wait() == 0


def test_an_address_that_flaps_stops_no_job(service, gate):
    sidecar = service.sidecar(2)
    service.publish(sidecar)
    service.work(*gate.command)
    activators = []
    for key in (1, 2, 3):
        activators.append(service.activate(sidecar, [key]))
        gate.wait_for_starts(key)
        service.publish()
        until(lambda: sidecar.metric("workers") == 0)
        service.publish(sidecar)
    gate.open()
    assert [activator.wait() for activator in activators] == [0, 0, 0]
    assert [key for key, _, _ in gate.starts()] == ["1", "2", "3"]


@pytest.mark.parametrize("trouble", ["fail", "hang"])
def test_a_resolver_in_trouble_takes_no_sidecar_away(service, trouble):
    sidecar = service.sidecar(2)
    service.publish(sidecar)
    gateway = service.work("--", "true")
    until(sidecar.subscribed_gateways)
    service.resolver.answer(NAME, trouble)
    gateway.wait_for_stderr(f"cannot resolve {NAME}")
    assert service.activate(sidecar, [1]).wait() == 0
    assert sidecar.metric("commands_total", op="add_worker") == 1
    gateway.signal(signal.SIGTERM)
    assert gateway.wait() == 0


def test_an_address_that_is_also_given_by_hand_has_one_session_and_outlasts_the_name(service):
    given, found = service.sidecar(2), service.sidecar(3)
    service.publish(given, found)
    service.work("--connect", given.endpoint, "--", "true")
    until(found.subscribed_gateways)
    service.publish()
    until(lambda: found.metric("gateways") == 0)
    assert service.activate(given, [1]).wait() == 0
    assert given.metric("sessions_ended_total", role="gateway") == 0


@pytest.mark.parametrize("finished_meanwhile", [False, True])
def test_a_pod_that_comes_back_at_a_new_address_gets_its_jobs_reclaimed(service, gate, finished_meanwhile):
    flags = ["--reclaim-window", "10m"]
    old, other = service.sidecar(2, "--name", "pod-0", *flags), service.sidecar(3, "--name", "pod-1", *flags)
    service.publish(old, other)
    gateway = service.work(*gate.command)
    activator = service.activate(old, [1], "--name", "b")
    ((_, _, pid),) = gate.wait_for_starts(1)
    activator.kill()
    old.kill()
    service.publish(other)
    if finished_meanwhile:
        gate.open()
        until(lambda: not gateway.has_children())

    new = service.sidecar(4, "--name", "pod-0", *flags)
    activator = service.activate(new, [1], "--name", "b", "--again")
    until(lambda: new.metric("jobs_waiting") == 1)
    service.publish(other, new)
    until(lambda: new.metric("commands_total", op="reclaim") >= 1)
    gate.open()
    assert activator.wait() == 0 and activator.json_lines()[0]["variables"] == {"pid": pid}
    assert len(gate.starts()) == 1 and other.metric("commands_total", op="reclaim") == 0


def test_a_gateway_that_every_address_refuses_gives_up(service):
    service.publish(service.sidecar(2), service.sidecar(3))
    gateway = service.work("--session-timeout", "5ms", "--", "true")
    assert gateway.wait() == 1 and gateway.stderr().count("session_timeout_ms") == 2


def test_operator_commands_ask_every_address(service, connect):
    sidecars = [service.sidecar(2), service.sidecar(3)]
    service.publish(*sidecars, sidecars[0])
    connect(sidecars[1].endpoint).hello("broker", "b").ok("offer", jobs=[{"key": 7, "job_type": "t"}])
    job = service.start("job", 7)
    assert job.wait() == 0 and f"{sidecars[1].endpoint}: job 7" in job.stdout()

    watcher = service.start("status", "--watch", "--json", "--connect", sidecars[1].endpoint)

    def watched():
        return sorted(each["endpoint"] for each in until(watcher.json_lines)[-1]["sidecars"])

    assert watched() == [sidecar.endpoint for sidecar in sidecars]
    sidecars.append(service.sidecar(4))
    service.publish(*sidecars)
    until(lambda: watched() == [sidecar.endpoint for sidecar in sidecars])
    assert service.start("drain").wait() == 0
    assert [sidecar.wait() for sidecar in sidecars] == [0, 0, 0]


@pytest.mark.parametrize("answer", [[], ["fail"], ["hang"]], ids=str)
def test_an_operator_command_fails_on_a_name_without_addresses(service, answer):
    service.resolver.answer(NAME, *answer)
    status = service.start("status", "--json")
    assert status.wait() == 1
    assert f"cannot resolve {NAME}" in json.loads(status.stdout())["sidecars"][0]["error"]


@pytest.mark.parametrize("name", [NAME, f"{NAME}:0", "ipc:///run/sidecar"])
def test_a_name_needs_a_port(lab, name):
    status = lab.run("status", "--discover", name)
    assert status.code == 2 and "--discover" in status.stderr()
