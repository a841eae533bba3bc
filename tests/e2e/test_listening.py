"""Where a sidecar listens: both IP families, and socket files that others may want, delete or replace."""

import fcntl
import os
import shutil
import signal
import socket
import stat
import urllib.request

import pytest
from support.lab import BUILD, free_port, has_ipv6, until


def run_a_job(connect, endpoint):
    gateway = connect(endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    broker = connect(endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])
    assert broker.take_events(1) == [{"event": "completed", "key": 1}]


def serve(lab, listen, push=None, http=None, **options):
    """A sidecar that may fail to start."""
    return lab.jobstream(
        "serve", "--listen", listen, "--push", push or "127.0.0.1:0", "--http", http or "127.0.0.1:0", **options
    )


@pytest.mark.parametrize(
    ("host", "kernel"),
    [("127.0.0.1", "dual"), ("[::1]", "dual"), pytest.param("127.0.0.1", "IPv4 only", marks=pytest.mark.heavy)],
)
def test_a_star_listens_on_each_family_that_the_host_has(lab, host, kernel):
    if host == "[::1]" and not has_ipv6():
        pytest.skip("this host has no IPv6")
    preload = {"LD_PRELOAD": str(BUILD / "tests/libfake_no_ipv6.so")} if kernel == "IPv4 only" else {}
    listen, push, http = (free_port() for _ in range(3))
    sidecar = serve(lab, f"*:{listen}", f"*:{push}", f"*:{http}", env={**os.environ, **preload})
    until(lambda: "is ready" in sidecar.stderr_so_far() or not sidecar.running())
    assert sidecar.running(), sidecar.stderr()

    lab.jobstream("work", "--connect", f"{host}:{listen}", "--type", "t", "--", "true")
    assert lab.run("activate", "--connect", f"{host}:{listen}", lab.job_file([{"job_type": "t"}])).code == 0
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{host}:{http}/readyz") as reply:
        assert reply.status == 200
    if kernel == "IPv4 only":
        with pytest.raises(OSError):
            socket.create_connection(("::1", listen))


def test_of_sidecars_that_start_together_one_gets_the_path(lab, connect):
    endpoint = f"ipc://{lab.folder}/socket"
    for _ in range(5):  # from the second time on, over a dead sidecar's file
        rivals = [serve(lab, endpoint) for _ in range(3)]
        until(lambda rivals=rivals: all("is ready" in each.stderr_so_far() or not each.running() for each in rivals))
        (winner,) = (each for each in rivals if each.running())
        assert all("already in use" in each.stderr() for each in rivals if each is not winner)
        run_a_job(connect, endpoint)
        winner.kill()


def test_another_programs_lock_on_the_folder_does_not_stop_a_sidecar(lab, connect):
    folder = os.open(lab.folder, os.O_RDONLY)
    lab.callback(os.close, folder)
    fcntl.flock(folder, fcntl.LOCK_EX)
    run_a_job(connect, lab.sidecar(listen=f"ipc://{lab.folder}/socket").endpoint)


def test_a_sidecar_removes_its_own_socket_but_not_its_successors(lab, connect):
    path = lab.folder / "socket"
    old = lab.sidecar(listen=f"ipc://{path}")
    old.signal(signal.SIGSTOP)  # so that it cannot make the file again
    path.unlink()
    new = lab.sidecar(listen=old.endpoint)
    old.signal(signal.SIGCONT)
    old.signal(signal.SIGTERM)
    assert old.wait() == 0
    run_a_job(connect, new.endpoint)
    new.signal(signal.SIGTERM)
    assert new.wait() == 0 and not path.exists()


def test_deleted_sockets_are_made_again_with_their_folder(lab, connect):
    folder = lab.folder / "run"
    folder.mkdir(mode=0o750)
    sidecar = lab.sidecar(listen=f"ipc://{folder}/command", push=f"ipc://{folder}/push")
    earlier = connect(sidecar.endpoint).hello("operator", "ops")
    shutil.rmtree(folder)
    until(lambda: sidecar.stderr_so_far().count("has been made again") == 2)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, *folder.iterdir())] == [0o750, 0o660, 0o660]
    run_a_job(connect, sidecar.endpoint)
    earlier.ok("heartbeat")


def test_a_sidecar_is_not_ready_while_its_path_is_taken(lab, connect):
    path = lab.folder / "socket"
    sidecar = lab.sidecar(listen=f"ipc://{path}")
    (lab.folder / "other").write_text("someone's")
    (lab.folder / "other").replace(path)
    until(lambda: sidecar.get("/readyz")[0] == 503 and "cannot be made again" in sidecar.stderr_so_far())
    assert path.read_text() == "someone's" and sidecar.get("/healthz")[0] == 200
    path.unlink()
    until(lambda: sidecar.get("/readyz")[0] == 200)
    run_a_job(connect, sidecar.endpoint)
