"""The operator commands, the drain, and the HTTP port."""

import html
import json
import os
import re
import shutil
import signal
import socket
import subprocess

import pytest
from support.lab import until


def test_job_says_why_it_waits_and_who_holds_it(lab, connect):
    sidecar, idle = lab.sidecar(), lab.sidecar()

    def about(key):
        return lab.run("job", key, "--connect", idle.endpoint, "--connect", sidecar.endpoint)

    jobs = [{"key": key, "job_type": "pay", "tenant": "acme"} for key in (7, "8")]
    connect(sidecar.endpoint).hello("broker", "b").ok("offer", jobs=jobs)
    assert 'because no worker is registered for the type "pay".' in about(7).stdout()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").add_worker("pay", worker_id="w0")
    assert 'serves the tenant "acme"' in about(7).stdout()
    gateway.add_worker("pay", capacity=1, tenants=["acme"])
    assert "have not subscribed" in about(7).stdout()
    gateway.subscribe().take_jobs(1)
    assert 'is running on worker "w1" of gateway "gw", attempt 1, with a lease until' in about(7).stdout()
    assert "is busy" in about(8).stdout()
    assert (about(8).code, about(9).code) == (0, 1)


def test_status_and_evict(lab, connect):
    sidecar = lab.sidecar("--namespace", "team")
    flags = ["--connect", sidecar.endpoint, "--namespace", "team"]
    gateway = connect(sidecar.endpoint).hello("gateway", "gw", namespace="team").subscribe().add_worker("pay", 5)
    broker = connect(sidecar.endpoint).hello("broker", "b", namespace="team")
    broker.ok("offer", jobs=[{"key": key, "job_type": "pay" if key < 3 else "ship"} for key in range(4)])
    broker.ok("cancel", keys=[0])

    table = lab.run("status", *flags).stdout()
    assert re.search(r"w1 +gw +pay +\d+ +3 +1 +2\n", table) and re.search(r"ship +0 +0 +1 +[\d.]+m?s\n", table)
    watcher = lab.jobstream("status", "--watch", "--json", *flags)
    assert until(watcher.json_lines)[0]["sidecars"][0]["gateways"][0]["name"] == "gw"

    assert lab.run("evict", "gw", "--epoch", "older", *flags).code == 1
    assert "workers removed: 1" in lab.run("evict", "gw", *flags).stdout()
    until(lambda: gateway.receive_push() or gateway.ended == "evicted")
    until(lambda: watcher.json_lines()[-1]["sidecars"][0]["gateways"] == [])
    assert 'no namespace "default"' in lab.run("status", "--connect", sidecar.endpoint).stderr()


def test_status_shows_terms_only_if_a_broker_has_one(lab, connect):
    sidecar = lab.sidecar()
    connect(sidecar.endpoint).hello("broker", "plain")
    assert "TERM" not in lab.run("status", "--connect", sidecar.endpoint).stdout()
    connect(sidecar.endpoint).hello("broker", "p1", term=7, features=["moves"])
    table = lab.run("status", "--connect", sidecar.endpoint).stdout()
    assert "TERM" in table and re.search(r"^ +p1 .* 7$", table, re.M) and re.search(r"^ +plain .* -$", table, re.M)


def test_a_sidecar_keeps_its_name_over_a_restart_and_shares_it_with_no_neighbour(lab, connect):
    def name_of(sidecar):
        return connect(sidecar.endpoint).hello("gateway", "gw", features=["moves"]).welcome["sidecar"]

    long_path = f"ipc://{lab.folder}/ü "
    sidecars = [lab.sidecar(), lab.sidecar(), lab.sidecar(listen=f"{long_path}1"), lab.sidecar(listen=f"{long_path}2")]
    names = [name_of(sidecar) for sidecar in sidecars]
    assert len(set(names)) == len(sidecars)
    sidecars[0].restart()
    assert name_of(sidecars[0]) == names[0]
    assert name_of(lab.sidecar("--name", "pod-0")) == "pod-0"


def test_a_long_status_is_whole_and_keeps_its_place_among_replies(lab, connect):
    sidecar, expected = lab.sidecar(), {}
    for name in ("gw-1", "gw-2"):
        gateway, expected[name] = connect(sidecar.endpoint).hello("gateway", name), [f"w{n}" for n in range(1500)]
        for worker_id in expected[name]:
            gateway.add_worker(f"type-{worker_id}", worker_id=worker_id)
    operator = connect(sidecar.endpoint).hello("operator", "ops")
    for number, op in enumerate(["status", "heartbeat", "status", "heartbeat"]):
        operator.send(op, id=number)
    replies = [operator.reply() for _ in range(4)]
    assert [reply["id"] for reply in replies] == [0, 1, 2, 3]
    for status in (replies[0], replies[2], sidecar.status()):
        listed = {g["name"]: [s["workers"][0]["worker_id"] for s in g["streams"]] for g in status["gateways"]}
        assert listed == expected and len(status["job_types"]) == 1500


@pytest.mark.parametrize("trigger", ["command", "SIGTERM", "SIGINT"])
def test_a_drain_waits_for_running_jobs(lab, connect, trigger):
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 1)
    broker = connect(sidecar.endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": key, "job_type": "t"} for key in (1, 2)])
    (job,) = gateway.take_jobs(1)
    command = lab.jobstream("drain", "--connect", sidecar.endpoint) if trigger == "command" else None
    if not command:
        sidecar.signal(signal.Signals[trigger])

    assert broker.take_events(1) == [{"event": "returned", "key": 2, "reason": "draining"}]
    assert (sidecar.get("/readyz")[0], sidecar.get("/healthz")[0]) == (503, 200)
    assert not command or command.running()
    gateway.ok("complete", jobs=[{"lease": job["lease"]}])
    assert broker.take_events(1) == [{"event": "completed", "key": 1}] and sidecar.wait() == 0
    assert not command or command.wait() == 0


def test_a_second_signal_exits_at_once(lab, connect):
    sidecar = lab.sidecar("--drain-timeout", "1h")
    connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    connect(sidecar.endpoint).hello("broker", "b").ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    sidecar.signal(signal.SIGTERM)
    until(lambda: sidecar.get("/readyz")[0] == 503)
    until(lambda: sidecar.signal(signal.SIGTERM) or not sidecar.running())
    assert sidecar.wait() == 128 + signal.SIGTERM


def test_healthz_ignores_idle_connections(lab):
    sidecar = lab.sidecar()
    host, port = sidecar.http.split(":")
    for count in range(200):
        lab.enter_context(socket.create_connection((host, int(port)))).sendall(b"GET /hea" * (count % 2))
    assert sidecar.get("/healthz")[0] == 200


@pytest.mark.heavy
def test_users_text_stays_text_on_the_page_and_in_metrics(lab, connect):
    sidecar = lab.sidecar()
    nasty = '<img src=x onerror="document.title=1"></td><script>document.title=2</script>\\"'
    connect(sidecar.endpoint).hello("gateway", "gw").add_worker(nasty, worker_id=nasty, tenants=[nasty])
    assert f"job_type={json.dumps(nasty)}" in sidecar.get("/metrics")[1]

    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={lab.folder}/browser"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += ["--no-proxy-server", "--virtual-time-budget=3500", "--dump-dom", f"http://{sidecar.http}/"]
    browser = lab.spawn(shutil.which("chromium"), *flags, stderr=subprocess.DEVNULL)
    assert browser.wait() == 0
    main = browser.stdout().partition("<main>")[2].partition("</main>")[0]
    assert main.count(html.escape(nasty, quote=False)) == 4 and "<img" not in main and "<script" not in main
    assert "<title>jobstream</title>" in browser.stdout() and ">updated " in browser.stdout()
    assert not re.search(r"https?:|src=|@import", sidecar.get("/")[1])
