"""What a sidecar's log and metrics say about its keys and the peers that they keep out."""

import socket
import struct

import pytest
import zmq.auth
from support.lab import until


class KeyedSidecar:
    def __init__(self, lab):
        self.lab, self.ipc_path = lab, lab.folder / "socket"
        self.server_key = lab.run("keygen", lab.folder / "server").stdout().strip()
        self.grant = f"operator * {lab.run('keygen', lab.folder / 'operator').stdout()}"

    def start(self, authorized):
        self.authorize(authorized)
        files = ["--secret-key", self.lab.folder / "server.key_secret", "--authorized-keys", self.lab.folder / "keys"]
        return self.lab.sidecar("--listen", f"ipc://{self.ipc_path}", *files)

    def authorize(self, text):
        (self.lab.folder / "next").write_text(text)
        (self.lab.folder / "next").replace(self.lab.folder / "keys")

    def operator_options(self):
        public, secret = zmq.auth.load_certificate(self.lab.folder / "operator.key_secret")
        return {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": self.server_key.encode()}


@pytest.fixture
def keyed(lab):
    return KeyedSidecar(lab)


def dial(endpoint):
    """Returns once the sidecar has accepted the connection and begun its greeting."""
    connection = socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2])))
    assert connection.recv(10)
    return connection


def test_only_a_peer_that_has_spoken_counts_as_refused(keyed, connect):
    sidecar = keyed.start(keyed.grant)
    for endpoint in (sidecar.endpoint, sidecar.push):
        dial(endpoint).close()
        with dial(endpoint) as check:  # as the kubelet and HAProxy end theirs, with a reset
            check.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    with socket.socket(socket.AF_UNIX) as check:
        check.connect(str(keyed.ipc_path))
    connect(sidecar.endpoint, **keyed.operator_options()).hello("operator", "ops").ok("heartbeat")
    assert sidecar.metric("auth_failures_total") == 0 and "authentication failed" not in sidecar.stderr_so_far()

    # A peer without keys may see the mismatch first, and hang up in the middle of its greeting.
    with dial(sidecar.endpoint) as keyless:
        keyless.sendall(b"\xff" + bytes(8) + b"\x7f\x03")
    until(lambda: sidecar.metric("auth_failures_total", reason="bad_handshake") == 1)


def test_the_gauge_is_0_for_as_long_as_the_key_file_is_unusable(lab, keyed, connect):
    sidecar = keyed.start(keyed.grant)
    assert sidecar.metric("key_reload_successful") == 1
    for spoil in (lambda: keyed.authorize("nonsense\n"), (lab.folder / "keys").unlink):
        spoil()
        until(lambda: sidecar.metric("key_reload_successful") == 0)
        connect(sidecar.endpoint, **keyed.operator_options()).hello("operator", "ops")
        assert sidecar.metric("key_reload_successful") == 0
        keyed.authorize(keyed.grant)
        until(lambda: sidecar.metric("key_reload_successful") == 1)
    assert sidecar.metric("key_reload_failures_total") == 2


def test_a_key_file_without_keys_is_warned_of_at_the_start_and_on_a_reload(keyed):
    sidecar = keyed.start("# nobody yet\n")
    until(lambda: sidecar.stderr_so_far().count("file is empty") == 1)
    keyed.authorize(keyed.grant)
    sidecar.wait_for_stderr("there are now 1")
    keyed.authorize("")
    until(lambda: sidecar.stderr_so_far().count("file is empty") == 2)


def test_an_ipc_socket_that_is_made_again_takes_no_key_and_tcp_still_does(lab, keyed, connect):
    sidecar = keyed.start(keyed.grant)
    keyed.ipc_path.unlink()
    until(keyed.ipc_path.exists)
    connect(f"ipc://{keyed.ipc_path}").hello("broker", "b")
    connect(sidecar.endpoint, **keyed.operator_options()).hello("operator", "ops")
    assert "authentication failed" in lab.run("status", "--connect", sidecar.endpoint).stderr()
