"""Peers that speak a ZMTP older than 3 are logged and counted, and nothing else is taken for one."""

import contextlib
import socket
import ssl
import time

import pytest
import zmq
from support.lab import until

SIGNATURE = b"\xff" + bytes(7) + b"\x01\x7f"
ZMTP_2 = SIGNATURE + b"\x01\x05" + b"\x00\x00"
OLD_GREETINGS = [
    b"\x01\x00",  # ZMTP 1.0 starts with a routing ID, which may be empty
    b"\x01\x7e",
    b"\x01\x00" + b"\x06\x00hello",
    b"\x03\x00w1",
    b"\x15\x00gateway-of-the-north",
    b"\xff" + (256).to_bytes(8) + b"\x00" + b"x" * 255,
    SIGNATURE + b"\x00\x05",
    ZMTP_2,
]


def tls_hello():
    sent = ssl.MemoryBIO()
    with contextlib.suppress(ssl.SSLWantReadError):
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), sent, server_hostname="x").do_handshake()
    return sent.read()


STRAY_BYTES = [
    b"",
    b"\r\n",
    b"GET / HTTP/1.1\r\nHost: x\r\n\r\n",
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    b"SSH-2.0-OpenSSH_9.2\r\n",
    tls_hello(),
    b"\x03\x00\x00\x13\x0e\xe0" + bytes(13),  # RDP
    b"\x00\x00\x00\x08\x04\xd2\x16\x2f",  # PostgreSQL
    b"\xff\xfb\x01\xff\xfb\x03\xff\xfd\x18\xff\x01\x05",  # Telnet
    b"\x01" + bytes(15),
    "GET / HTTP/1.1".encode("utf-16-le"),
    bytes(16),
    b"\xff" * 16,
    SIGNATURE,
    SIGNATURE + b"\x03\x01" + b"PLAIN".ljust(52, b"\0"),
]


@pytest.fixture(params=["without keys", "with keys"])
def sidecar(request, lab):
    """Its `peer_options` let a peer in."""
    flags, peer_options = ["--listen", f"ipc://{lab.folder}/socket"], {}
    if request.param == "with keys":
        server_key = lab.run("keygen", lab.folder / "server").stdout().strip()
        public, secret = zmq.curve_keypair()
        (lab.folder / "keys").write_text(f"gateway * {public.decode()}\n")
        flags += ["--secret-key", lab.folder / "server.key_secret", "--authorized-keys", lab.folder / "keys"]
        peer_options = {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": server_key.encode()}
    made = lab.sidecar(*flags)
    made.peer_options = peer_options
    return made


def dial(endpoint):
    return socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2])), timeout=60)


def send_last(connection, data):
    """Returns once the sidecar has read it and hung up."""
    with connection, contextlib.suppress(ConnectionError):
        connection.sendall(data)
        with contextlib.suppress(OSError):  # it may have hung up already
            connection.shutdown(socket.SHUT_WR)
        while connection.recv(100):
            pass


def old_peers(sidecar):
    return sidecar.metric("auth_failures_total", reason="old_zmtp")


def warning(sidecar):
    return until(lambda: [line for line in sidecar.stderr_so_far().splitlines() if "ZMTP" in line])[0]


def test_each_old_greeting_counts_once_on_either_socket(sidecar):
    assert 'jobstream_auth_failures_total{reason="old_zmtp"} 0' in sidecar.get("/metrics")[1]
    for endpoint in (sidecar.endpoint, sidecar.push):
        for greeting in OLD_GREETINGS:
            before = old_peers(sidecar)
            send_last(dial(endpoint), greeting)
            assert old_peers(sidecar) == before + 1, greeting
    assert sidecar.metric("auth_failures_total") == 2 * len(OLD_GREETINGS)
    assert "ZMTP" in warning(sidecar) and sidecar.metric("commands_total") == 0


def test_a_peer_that_waits_for_our_version_is_logged_with_its_address(sidecar):
    connection = dial(sidecar.push)
    connection.sendall(SIGNATURE)
    with connection.makefile("rb") as replies:
        assert replies.read(11)[-1] == 3
    send_last(connection, ZMTP_2.removeprefix(SIGNATURE))
    assert "warning refused a peer that speaks ZMTP 2.0 from 127.0.0.1 (old_zmtp, 1 so far" in warning(sidecar)


def test_an_old_peer_on_ipc_is_logged_too(lab, sidecar):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(lab.folder / "socket"))
    send_last(connection, b"\x01\x00")
    assert "ZMTP 1.0 from an ipc socket" in warning(sidecar)


def test_a_peer_that_keeps_trying_is_logged_once_in_ten_seconds(lab):
    sidecar = lab.sidecar()
    started_at = time.monotonic()
    while time.monotonic() - started_at < 1:  # long enough for several of the sidecar's checks
        send_last(dial(sidecar.endpoint), ZMTP_2)
    assert warning(sidecar)
    assert sidecar.stop().stderr().count("old_zmtp") <= 1 + (time.monotonic() - started_at) // 10


def test_probes_other_protocols_wrong_keys_and_healthy_peers_do_not_count(sidecar, connect):
    for endpoint in (sidecar.endpoint, sidecar.push):
        for data in STRAY_BYTES:
            send_last(dial(endpoint), data)
            assert old_peers(sidecar) == 0, data
    if sidecar.peer_options:
        refused = sidecar.metric("auth_failures_total")
        connect(sidecar.endpoint, **{**sidecar.peer_options, "curve_serverkey": zmq.curve_keypair()[0]})
        until(lambda: sidecar.metric("auth_failures_total") > refused)
    connect(sidecar.endpoint, **sidecar.peer_options).hello("gateway", "healthy").subscribe()
    assert old_peers(sidecar) == 0 and "ZMTP" not in sidecar.wait_for_stderr("gateway default/healthy")
