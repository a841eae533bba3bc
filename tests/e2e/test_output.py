"""Readers of stdout and stderr that are slow, stuck or gone."""

import contextlib
import fcntl
import json
import os
import re
import signal

import pytest
from support.lab import BUILD, until


class Pipe:
    """A small pipe that is read only when the test says so."""

    def __init__(self, lab, blocking=True):
        self.output, self.input = os.pipe()
        lab.callback(os.close, self.output), lab.callback(os.close, self.input)
        fcntl.fcntl(self.input, fcntl.F_SETPIPE_SZ, 4096)
        os.set_blocking(self.output, False)
        os.set_blocking(self.input, blocking)
        self.bytes = b""

    def read(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.bytes += os.read(self.output, 1 << 20)
        return self.bytes.decode()

    def read_until(self, condition):
        return until(lambda: condition(self.read()), pause=lambda _seconds: os.sched_yield())


def log_lines(operator, count):
    """Makes a sidecar at the level `debug` log that many lines."""
    for first in range(0, count, 50):
        for _ in range(first, first + 50):
            operator.send("find_workers", job_type="x" * 200)
        for _ in range(first, first + 50):
            operator.reply()


@pytest.mark.parametrize("blocking", [True, False])
def test_an_unread_log_stops_nothing_and_its_gap_is_counted(lab, connect, blocking):
    log = Pipe(lab, blocking)
    sidecar = lab.sidecar("--log-level", "debug", "--log-format", "json", stderr=log.input)
    log_lines(connect(sidecar.endpoint).hello("operator", "ops"), 5000)
    dropped = sidecar.metric("log_lines_dropped_total")
    assert dropped > 0

    notice = log.read_until(lambda text: re.search(r"dropped (\d+) lines.*\n", text))
    messages = [json.loads(line)["message"] for line in log.read().splitlines()]
    assert int(notice[1]) == dropped == 5000 - sum("find_workers" in message for message in messages)


def test_an_unread_log_does_not_stop_the_exit(lab, connect):
    sidecar = lab.sidecar("--log-level", "debug", stderr=Pipe(lab).input)
    log_lines(connect(sidecar.endpoint).hello("operator", "ops"), 100)
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0


def test_a_log_that_is_read_is_whole_at_the_exit(lab, connect):
    sidecar = lab.sidecar("--log-level", "debug")
    log_lines(connect(sidecar.endpoint).hello("operator", "ops"), 2000)
    sidecar.signal(signal.SIGTERM)
    assert sidecar.wait() == 0
    assert sidecar.stderr().count("find_workers") == 2000
    assert re.search(r"\n\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z info    drained\n$", sidecar.stderr())


@pytest.mark.heavy
def test_an_error_reaches_a_file_on_a_slow_disk(lab):
    command = lab.run("no-such-command", env={**os.environ, "LD_PRELOAD": str(BUILD / "tests/libfake_slow_disk.so")})
    assert command.code == 2 and "unknown command" in command.stderr()


@pytest.mark.parametrize("shares_stderr", [False, True])
def test_results_wait_for_room_on_a_non_blocking_stdout(lab, connect, shares_stderr):
    sidecar, results = lab.sidecar(), Pipe(lab, blocking=False)
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    streams = {"stdout": results.input, **({"stderr": results.input} if shares_stderr else {})}
    broker = lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}] * 3), **streams)
    variables = {"text": "x" * 100_000}
    gateway.ok("complete", jobs=[{"lease": job["lease"], "variables": variables} for job in gateway.take_jobs(3)])

    results.read_until(lambda _text: not broker.running())
    lines = [line for line in results.read().splitlines() if not line.startswith("jobstream: ")]
    assert broker.wait() == 0 and [json.loads(line)["variables"] for line in lines] == [variables] * 3


def test_a_long_status_and_a_tap_wait_for_room_on_a_non_blocking_stdout(lab, connect):
    sidecar, status, pushes = lab.sidecar(), Pipe(lab, blocking=False), Pipe(lab, blocking=False)
    tap = lab.jobstream("tap", "--push", sidecar.push, stdout=pushes.input)
    tap.wait_for_stderr("listening")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe()
    for number in range(200):
        gateway.add_worker("t", worker_id=f"worker-{number}")
    variables = {"text": "x" * 100_000}
    connect(sidecar.endpoint).hello("broker", "b").ok(
        "offer", jobs=[{"key": 1, "job_type": "t", "variables": variables}]
    )
    pushes.read_until(lambda text: text.endswith("\n"))
    assert variables["text"] in pushes.read() and tap.running()

    command = lab.jobstream("status", "--json", "--connect", sidecar.endpoint, stdout=status.input)
    status.read_until(lambda _text: not command.running())
    (stream,) = json.loads(status.read())["sidecars"][0]["gateways"][0]["streams"]
    assert command.wait() == 0 and len(stream["workers"]) == 200
