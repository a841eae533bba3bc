"""Who gets in, with keys and without."""

import os
import stat
import subprocess
import sys

import pytest
import zmq
import zmq.auth
from support.lab import JOBSTREAM, ROOT, until
from support.meddler import Meddler
from support.wire import hello


class Keys:
    """A sidecar with keys, whose authorized-keys file is laid out as Kubernetes mounts a Secret."""

    def __init__(self, lab):
        self.lab, self.versions = lab, 0
        for name in ("server", "gateway", "broker", "stranger"):
            assert lab.run("keygen", lab.folder / name).stdout() == self.public(name) + "\n"
        self.authorize(gateway="gateway default", broker="broker,operator default")
        self.ipc = f"ipc://{lab.folder}/local"
        namespaces = ["--namespace", "default", "--namespace", "other"]
        self.sidecar = lab.sidecar("--listen", self.ipc, *namespaces, *self.serve_flags())

    def serve_flags(self, name="server"):
        folder = self.lab.folder
        return ["--secret-key", folder / f"{name}.key_secret", "--authorized-keys", folder / "data/keys"]

    def public(self, name):
        return zmq.auth.load_certificate(self.lab.folder / f"{name}.key")[0].decode()

    def authorize(self, **grants):
        self.versions += 1
        folder = self.lab.folder / f"version-{self.versions}"
        folder.mkdir()
        (folder / "keys").write_text("".join(f"{grant} {self.public(name)}\n" for name, grant in grants.items()))
        (self.lab.folder / "next").symlink_to(folder)
        (self.lab.folder / "next").replace(self.lab.folder / "data")

    def flags(self, name, server="server"):
        return [
            "--secret-key",
            self.lab.folder / f"{name}.key_secret",
            "--server-key",
            self.lab.folder / f"{server}.key",
        ]

    def socket_options(self, name):
        public, secret = zmq.auth.load_certificate(self.lab.folder / f"{name}.key_secret")
        return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": self.public("server").encode()}


@pytest.fixture
def keys(lab):
    return Keys(lab)


def test_keygen_guards_the_secret_and_overwrites_nothing(lab):
    secret = lab.folder / "k.key_secret"
    assert lab.run("keygen", lab.folder / "k").code == 0 and stat.S_IMODE(secret.stat().st_mode) == 0o600
    before = secret.read_text()
    assert "File exists" in lab.run("keygen", lab.folder / "k").stderr() and secret.read_text() == before


def test_our_commands_and_pyzmq_work_with_keys_and_ipc_without(lab, keys, connect):
    endpoint = keys.sidecar.endpoint
    tap = lab.jobstream("tap", "--push", keys.sidecar.push, *keys.flags("gateway"))
    tap.wait_for_stderr("listening")
    lab.jobstream("work", "--connect", endpoint, "--type", "t", *keys.flags("gateway"), "--", "cat")
    jobs = lab.job_file([{"job_type": "t"}])
    assert lab.run("activate", "--connect", endpoint, *keys.flags("broker"), jobs).code == 0
    assert lab.run("status", "--connect", endpoint, *keys.flags("broker")).code == 0
    assert lab.run("activate", "--connect", keys.ipc, jobs).code == 0
    assert stat.S_IMODE((lab.folder / "local").stat().st_mode) == 0o660

    gateway = connect(endpoint, **keys.socket_options("gateway")).hello("gateway", "py").subscribe().add_worker("py")
    broker = connect(endpoint, **keys.socket_options("broker")).hello("broker", "py")
    broker.ok("offer", jobs=[{"key": 1, "job_type": "py"}])
    gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    assert broker.take_events(1) == [{"event": "completed", "key": 1}]
    until(lambda: tap.stdout().count("\n") == 3)


def test_strangers_get_nothing_on_either_socket(lab, keys, connect):
    sidecar, sockets = keys.sidecar, []
    for options in ({}, keys.socket_options("stranger")):
        peer = connect(sidecar.endpoint, **options)
        peer.send("hello", **hello("gateway", "stranger"))
        sockets += [peer.dealer, peer.socket(zmq.SUB, subscribe=b"")]
        sockets[-1].connect(sidecar.push)
    until(lambda: sidecar.metric("auth_failures_total", reason="unknown_key") >= 2)
    until(lambda: sidecar.metric("auth_failures_total", reason="bad_handshake") >= 2)

    gateway = connect(sidecar.endpoint, **keys.socket_options("gateway")).hello("gateway", "gw").subscribe()
    gateway.receive_push()
    assert not any(each.poll(0) for each in sockets) and sidecar.metric("commands_total") == 1
    log = sidecar.wait_for_stderr("gateway default/gw")
    assert log.count("authentication failed") == 2 and keys.public("stranger") in log


def test_our_clients_say_that_authentication_failed(lab, keys):
    endpoint, jobs = keys.sidecar.endpoint, lab.job_file([{"job_type": "t"}])
    for flags in ([], keys.flags("stranger")):
        commands = [
            lab.jobstream("status", "--connect", endpoint, *flags),
            lab.jobstream("activate", "--connect", endpoint, *flags, jobs),
            lab.jobstream("work", "--connect", endpoint, "--type", "t", *flags, "--", "true"),
            lab.jobstream("tap", "--push", keys.sidecar.push, *flags),
        ]
        for command in commands:
            assert command.wait() == 1 and "authentication failed" in command.stderr()
    assert (
        "authentication failed"
        in lab.run("status", "--connect", lab.sidecar().endpoint, *keys.flags("broker")).stderr()
    )


@pytest.mark.parametrize(
    ("client_has_keys", "sidecar_has_keys", "cause"),
    [
        (False, True, "the sidecar requires keys, and this client has none"),
        (True, False, "this client has keys, and the sidecar has none"),
        (True, True, "the server key is not this sidecar's"),
    ],
)
def test_the_cause_is_named_when_the_sidecar_hangs_up_first(lab, keys, client_has_keys, sidecar_has_keys, cause):
    sidecar = keys.sidecar if sidecar_has_keys else lab.sidecar()
    flags = keys.flags("broker", server="stranger") if client_has_keys else []
    # A client that gets the signature and version together, as over a real network, finishes its greeting first.
    commands, pushes = (
        lab.enter_context(Meddler(endpoint, first_piece_bytes=11)) for endpoint in (sidecar.endpoint, sidecar.push)
    )
    status = lab.run("status", "--connect", commands.endpoint, *flags)
    assert status.code == 1 and f"authentication failed at {commands.endpoint}: {cause}" in status.stderr()
    tap = lab.jobstream("tap", "--push", pushes.endpoint, *flags)
    tap.wait_for_stderr(f"authentication failed at {pushes.endpoint}: {cause}")


def test_a_suspected_server_key_is_reported_and_never_given_up(lab, keys):
    sidecar, jobs = keys.sidecar, lab.job_file([{"job_type": "t"}])
    gateway, broker = (keys.flags(name, server="stranger") for name in ("gateway", "broker"))
    status = lab.run("status", "--connect", sidecar.endpoint, *broker)
    assert status.code == 1 and "authentication failed" in status.stderr()
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, *broker, jobs)
    worker = lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", *gateway, "--", "true")
    tap = lab.jobstream("tap", "--push", sidecar.push, *gateway)
    until(lambda: all("authentication failed" in command.stderr_so_far() for command in (activator, worker, tap)))

    sidecar.arguments[-4:] = map(str, keys.serve_flags("stranger"))
    sidecar.restart()
    assert activator.wait() == 0
    tap.wait_for_stderr("listening")


def test_a_proxy_that_cuts_handshakes_makes_no_client_give_up(lab, keys):
    link = lab.enter_context(Meddler(keys.sidecar.endpoint, cuts=lambda data: b"HELLO" in data))
    worker = lab.jobstream("work", "--connect", link.endpoint, "--type", "t", *keys.flags("gateway"), "--", "true")
    jobs = lab.job_file([{"job_type": "t"}])
    activator = lab.jobstream("activate", "--connect", link.endpoint, *keys.flags("broker"), jobs)
    until(lambda: all("authentication failed" in command.stderr_so_far() for command in (activator, worker)))
    link.cuts = lambda _data: False
    assert activator.wait() == 0


def test_a_gateway_comes_back_to_a_sidecar_that_gets_its_keys_later(lab, keys):
    late = lab.sidecar()
    sidecars = ["--connect", keys.sidecar.endpoint, "--connect", late.endpoint]
    worker = lab.jobstream("work", *sidecars, "--type", "t", *keys.flags("gateway"), "--", "true")
    worker.wait_for_stderr(f"authentication failed at {late.endpoint}")
    late.arguments += map(str, keys.serve_flags())
    late.restart()
    until(late.subscribed_gateways)


def test_a_client_with_two_server_keys_follows_a_rotation(lab, keys):
    old, new = keys.sidecar, lab.sidecar(*keys.serve_flags("stranger"))
    sidecars = ["--connect", old.endpoint, "--connect", new.endpoint]
    second_key = ["--server-key", lab.folder / "stranger.key"]
    worker = lab.jobstream("work", *sidecars, "--type", "t", *keys.flags("gateway"), *second_key, "--", "true")
    until(lambda: old.subscribed_gateways() and new.subscribed_gateways())
    assert (old.metric("auth_failures_total"), new.metric("auth_failures_total")) == (0, 1)
    assert lab.run("status", *sidecars, *keys.flags("broker"), *second_key).code == 0

    old.arguments[-4:] = map(str, keys.serve_flags("stranger"))
    old.restart()
    jobs = lab.job_file([{"job_type": "t"}])
    assert lab.run("activate", "--connect", old.endpoint, *keys.flags("broker"), *second_key, jobs).code == 0
    assert "authentication failed" not in worker.stop().stderr()
    assert "only twice" in lab.run("status", *sidecars, *keys.flags("broker"), *second_key * 2).stderr()


def test_a_key_keeps_to_its_roles_namespaces_and_sessions(keys, connect):
    gateway, broker = (connect(keys.sidecar.endpoint, **keys.socket_options(name)) for name in ("gateway", "broker"))
    assert gateway.call("hello", **hello("broker", "b"))["code"] == "forbidden"
    assert gateway.call("hello", **hello("gateway", "g", namespace="other"))["code"] == "forbidden"
    session = gateway.hello("gateway", "g").session
    for thief in (broker, connect(keys.ipc)):
        assert thief.call("bye", session=session)["code"] == "forbidden"
    gateway.ok("heartbeat")
    assert broker.hello("operator", "ops").call("drain")["code"] == "forbidden"


def test_a_removed_key_is_out_and_a_broken_file_changes_nothing(keys, connect):
    sidecar = keys.sidecar
    gateway = connect(sidecar.endpoint, **keys.socket_options("gateway")).hello("gateway", "g")
    broker = connect(sidecar.endpoint, **keys.socket_options("broker")).hello("broker", "b")
    tap = gateway.socket(zmq.SUB, subscribe=b"jobs/")
    tap_closed = tap.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    tap.connect(sidecar.push)
    gateway.subscribe()
    tap.recv_multipart()

    keys.authorize(broker="brokr default")
    until(lambda: sidecar.metric("key_reload_failures_total") == 1)
    sidecar.wait_for_stderr("line 1: a role must be")
    gateway.ok("heartbeat")

    keys.authorize(broker="broker *", stranger="gateway *")
    assert tap_closed.poll(30_000)
    tap.disable_monitor()
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="key_removed") == 1
    assert gateway.call("heartbeat")["code"] == "unknown_session"
    assert gateway.call("hello", **hello("gateway", "g"))["code"] == "forbidden"
    broker.ok("heartbeat")
    connect(sidecar.endpoint, **keys.socket_options("stranger")).hello("gateway", "new")


REMOTE_PEER = """
import subprocess, sys, zmq
from support.lab import Lab
from support.wire import Peer, hello

subprocess.run("ip link set lo up && ip address add 192.0.2.1/32 dev lo", shell=True, check=True)
with Lab(sys.argv[1]) as lab:
    sidecar = lab.sidecar(listen="tcp://0.0.0.0:5570", push="tcp://0.0.0.0:5571")
    sidecar.wait_for_stderr("beyond loopback without keys")
    remote, local = (Peer(zmq.Context.instance(), f"tcp://{host}:5570") for host in ("192.0.2.1", "127.0.0.1"))
    for role in ("broker", "operator"):
        assert remote.call("hello", **hello(role, "r"))["code"] == "forbidden"
    assert remote.call("bye", session=local.hello("broker", "b").session)["code"] == "forbidden"
    lab.jobstream("work", "--connect", "192.0.2.1:5570", "--type", "t", "--", "true")
    local.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    print(local.take_events(1)[0]["event"])
"""


def test_without_keys_a_remote_peer_can_only_be_a_gateway(lab):
    own_network = ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*own_network, "true"], check=False).returncode != 0:
        pytest.skip("this user may not make a network namespace")
    environment = {**os.environ, "PYTHONPATH": str(ROOT / "tests"), "BUILD_DIR": str(JOBSTREAM.parent)}
    (lab.folder / "inside").mkdir()
    inside = lab.spawn(*own_network, sys.executable, "-c", REMOTE_PEER, lab.folder / "inside", env=environment)
    assert inside.wait(120) == 0 and inside.stdout() == "completed\n", inside.stderr()
