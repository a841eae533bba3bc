"""The gateways on JeroMQ and zeromq.js against a real sidecar. They are built from Maven Central and npm."""

import subprocess

import msgpack
import pytest
import zmq
from support.lab import ROOT, until
from support.odd_values import refusals_of_gateway
from support.wire import Peer

# One process builds the examples, and runs all these tests.
pytestmark = pytest.mark.xdist_group("wire_clients")

BUILT = ROOT / "build-examples/test"
AWKWARD_KEYS = [2**53 + 1, 2**63 + 1, 2**64 - 1, "clé"]
REFUSED = {
    "java": {"timestamp of one byte", "timestamp far away"},
    "node": {"binary key", "array key", "map key", "timestamp of one byte", "__proto__"},
}
DEBIANS_JEROMQ = "/usr/share/java/jeromq.jar"
OLD_PEER = """
import org.zeromq.ZMQ;

class OldPeer {
  public static void main(String[] endpoints) throws InterruptedException {
    ZMQ.context(1).socket(ZMQ.DEALER).connect(endpoints[0]);
    Thread.currentThread().join();
  }
}
"""


@pytest.fixture(scope="module", params=["java", "node"])
def language(request):
    goals = ["package"] if request.param == "java" else []
    subprocess.run([ROOT / "tests/ecosystem/build-example.sh", BUILT, request.param, *goals], check=True)
    return request.param


def gateway_command(language):
    if language == "java":
        return ["java", "-jar", BUILT / "java/target/gateway.jar"]
    return [BUILT / "node/node", BUILT / "node/gateway.js"]


class Rig:
    """A sidecar, to which brokers connect on ipc, so that only the gateway needs keys."""

    def __init__(self, lab, context, has_keys):
        self.lab, self.context, self.ipc = lab, context, f"ipc://{lab.folder}/socket"
        self.flags, self.key_files = ["--listen", self.ipc, "--heartbeat-interval", "100ms"], []
        if has_keys:
            lab.run("keygen", lab.folder / "sidecar")
            (lab.folder / "keys").write_text(f"gateway default {lab.run('keygen', lab.folder / 'gateway').stdout()}")
            self.flags += ["--secret-key", lab.folder / "sidecar.key_secret", "--authorized-keys", lab.folder / "keys"]
            self.key_files = [lab.folder / "gateway.key_secret", lab.folder / "sidecar.key"]

    def start(self, language, *flags):
        self.sidecar = self.lab.sidecar(*self.flags, *flags)
        self.gateway = self.lab.spawn(*gateway_command(language), self.sidecar.endpoint, *self.key_files)
        until(lambda: self.sidecar.subscribed_gateways() or not self.gateway.running())
        assert self.gateway.running(), self.gateway.stderr()

    def broker(self):
        return Peer(self.context, self.ipc).hello("broker", "test")

    def epochs(self):
        return [gateway["epoch"] for gateway in self.sidecar.status()["gateways"]]

    def jobs_started(self):
        return self.gateway.stdout().count("running ")


@pytest.fixture(params=["without keys", "with keys"])
def rig(request, lab):
    context = zmq.Context()
    yield Rig(lab, context, has_keys=request.param == "with keys")
    context.destroy(linger=0)


def square(key, **variables):
    return {"key": key, "job_type": "square", "variables": variables}


def outcomes(broker, count):
    return {event["key"]: event.get("variables", event["event"]) for event in broker.take_events(count)}


def every_format():
    """Values of each size class, which a gateway must step over to find the next job."""
    sizes = [0, 1, 2, 3, 4, 8, 16, 40, 300, 70_000]
    sized = [["s" * size, bytes(size), msgpack.ExtType(1, bytes(size)), [0] * size] for size in sizes]
    maps = [dict.fromkeys(map(str, range(size))) for size in sizes]
    integers = [sign * 2**bits for sign in (1, -1) for bits in (0, 7, 8, 16, 32)]
    return [sized, maps, integers, 0.5, True, False, None]


def test_jobs_complete_exactly_and_bad_ones_fail_alone(language, rig):
    rig.start(language)
    broker = rig.broker()
    jobs = [square("large", n=3, more=every_format()), *(square(n, n=n) for n in range(200))]
    jobs += [square("exact", n=2**32 - 1), square("overflow", n=2**32), square("text", n="x"), square("empty")]
    broker.ok("offer", jobs=jobs)
    expected = {"large": {"square": 9}, "exact": {"square": (2**32 - 1) ** 2}}
    expected |= {n: {"square": n * n} for n in range(200)} | dict.fromkeys(["overflow", "text", "empty"], "failed")
    assert outcomes(broker, len(jobs)) == expected

    assert refusals_of_gateway(broker, "variables") == REFUSED[language]
    assert refusals_of_gateway(broker, "headers") == set()  # these gateways never decode them
    assert rig.sidecar.metric("jobs_requeued_total") == 0


def test_a_job_longer_than_the_timeout_keeps_its_session_and_delays_no_other(language, rig):
    rig.start(language, "--heartbeat-timeout", "4s")
    broker, epochs = rig.broker(), rig.epochs()
    broker.ok("offer", jobs=[square(1, n=2, sleep_ms=6000), square(2, n=3)])
    assert list(outcomes(broker, 2).items()) == [(2, {"square": 9}), (1, {"square": 4})]
    assert rig.epochs() == epochs


def test_running_jobs_are_reclaimed_by_their_exact_keys_after_a_sidecar_restart(language, rig):
    # Jobs offered again are held for longer than the test, so only a reclaim can finish one.
    rig.start(language, "--heartbeat-timeout", "4s", "--reclaim-window", "10m")
    jobs = [square(key, n=5, sleep_ms=5000) for key in AWKWARD_KEYS]
    first_broker = rig.broker()
    first_broker.ok("offer", jobs=jobs)
    until(lambda: rig.jobs_started() == len(jobs))
    rig.sidecar.restart()
    broker = rig.broker()
    broker.ok("offer", jobs=[{**job, "again": True} for job in jobs])
    assert outcomes(broker, len(jobs)) == {key: {"square": 25} for key in AWKWARD_KEYS}
    broker.ok("offer", jobs=[square("new", n=6)])
    assert outcomes(broker, 1) == {"new": {"square": 36}}
    assert rig.jobs_started() == len(jobs) + 1
    rig.gateway.wait_for_stderr("opening a new session")


@pytest.mark.parametrize("socket", ["endpoint", "push"])
def test_debians_old_jeromq_is_logged_and_counted(lab, rig, socket):
    subprocess.run([ROOT / "deploy/setup.sh", "ecosystem"], check=True)
    sidecar = lab.sidecar(*rig.flags)
    (lab.folder / "OldPeer.java").write_text(OLD_PEER)
    lab.spawn("java", "-cp", DEBIANS_JEROMQ, lab.folder / "OldPeer.java", getattr(sidecar, socket))
    sidecar.wait_for_stderr("ZMTP 2.0 from 127.0.0.1")
    assert sidecar.metric("auth_failures_total", reason="old_zmtp") > 0
