"""A sidecar that has more connections than it may open files."""

import contextlib
import resource
import socket
from pathlib import Path

import pytest
from support.lab import JOBSTREAM, until

LIMIT = 128


def flood(stack, address, count=2 * LIMIT):
    for _ in range(count):
        if address.startswith("ipc://"):
            stack.enter_context(socket.socket(socket.AF_UNIX)).connect(address.removeprefix("ipc://"))
        else:
            stack.enter_context(socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))))


def is_idle(sidecar):
    """A thread that spins is not found asleep twenty times in a row."""
    threads = list(Path(f"/proc/{sidecar.popen.pid}/task").glob("*/stat"))
    return all(thread.read_text().rsplit(")", 1)[1].split()[0] == "S" for thread in threads * 20)


@pytest.mark.parametrize("flooded", ["tcp", "ipc", "push", "http"])
def test_a_flood_is_refused_and_reported_and_leaves_the_other_ways_in(lab, connect, flooded):
    ipc = f"ipc://{lab.folder}/socket"
    sidecar = lab.sidecar("--listen", ipc, prefix=["prlimit", f"--nofile={LIMIT}:{LIMIT}"])
    sidecar.wait_for_stderr(f"the limit of {LIMIT} open files is enough for about")
    earlier = connect(sidecar.endpoint).hello("operator", "earlier")
    address = {"tcp": sidecar.endpoint, "ipc": ipc, "push": sidecar.push, "http": sidecar.http}[flooded]
    with contextlib.ExitStack() as connections:
        flood(connections, address)
        sidecar.wait_for_stderr("out of file descriptors")
        until(lambda: is_idle(sidecar))
        earlier.ok("heartbeat")
        connect(sidecar.endpoint if flooded == "ipc" else ipc).hello("operator", "meanwhile")
        if flooded != "http":
            assert sidecar.get("/healthz")[0] == 200

    until(lambda: sidecar.get("/metrics")[0] == 200 and sidecar.metric("connections_refused_total") >= LIMIT)
    for endpoint in (sidecar.endpoint, ipc):
        until(lambda endpoint=endpoint: lab.run("status", "--connect", endpoint).code == 0)
    connect(ipc).hello("gateway", "later").subscribe()


def test_a_flood_from_elsewhere_leaves_room_for_this_hosts_peers(lab, connect):
    sidecar = lab.sidecar(prefix=["prlimit", f"--nofile={LIMIT}:{LIMIT}"])
    address = ("127.0.0.1", int(sidecar.endpoint.rpartition(":")[2]))
    for _ in range(2 * LIMIT):  # only 127.0.0.1 counts as this host
        lab.enter_context(socket.create_connection(address, source_address=("127.0.0.2", 0)))
    until(lambda: sidecar.metric("connections_refused_total") >= LIMIT)
    assert lab.run("drain", "--connect", sidecar.endpoint).code == 0 and sidecar.wait() == 0


@pytest.mark.heavy
def test_a_limit_that_is_lowered_under_a_sidecar_does_not_abort_it(lab, connect):
    sidecar = lab.sidecar(listen=f"ipc://{lab.folder}/socket")
    usual = resource.prlimit(sidecar.popen.pid, resource.RLIMIT_NOFILE)
    open_files = [int(path.name) for path in Path(f"/proc/{sidecar.popen.pid}/fd").iterdir()]
    lowest_free = min(set(range(len(open_files) + 1)) - set(open_files))
    resource.prlimit(sidecar.popen.pid, resource.RLIMIT_NOFILE, (lowest_free - 1, usual[1]))
    flood(lab, sidecar.endpoint, 3)
    sidecar.wait_for_stderr("out of file descriptors")
    resource.prlimit(sidecar.popen.pid, resource.RLIMIT_NOFILE, usual)
    connect(sidecar.endpoint).hello("operator", "later")


def test_a_limit_that_fits_no_gateway_is_refused_at_the_start(lab):
    addresses = [word for flag in ("--listen", "--push", "--http") for word in (flag, "127.0.0.1:0")]
    sidecar = lab.spawn("prlimit", "--nofile=20:20", JOBSTREAM, "serve", *addresses)
    assert sidecar.wait() == 1 and "20 open files is too low" in sidecar.stderr()
