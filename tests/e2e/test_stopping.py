"""Signals, supervisors, terminals and PID 1, and what becomes of the processes that a command starts."""

import fcntl
import os
import pty
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from support.lab import JOBSTREAM, free_port, until
from support.work import activate, events_by_key, send_second_signal, work

AS_PID_1 = ["unshare", "--map-root-user", "--pid", "--fork", "--kill-child"]

# Each of these writes its process ID to the file $0, and would run for long.
SLEEPER = """sh -c 'echo $$ >> "$0"; exec sleep 300' "$0" """
DEAF_SLEEPER = """sh -c 'trap "" TERM; echo $$ >> "$0"; exec sleep 300' "$0" """
RUNAWAYS = f"{SLEEPER} & (setsid env -i {DEAF_SLEEPER} >/dev/null 2>&1 &); timeout 300 {SLEEPER} | cat"


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


@pytest.fixture
def pid_namespaces():
    if subprocess.run([*AS_PID_1, "true"], capture_output=True, check=False).returncode != 0:
        pytest.skip("this machine does not let a user make namespaces")


def children_of(pid):
    return [int(child) for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def wait_for_pids(lab, path, count):
    until(lambda: path.exists() and path.read_text().count("\n") >= count)
    pids = [int(word) for word in path.read_text().split()]
    lab.callback(lambda: [os.kill(pid, signal.SIGKILL) for pid in pids if is_running(pid)])
    return pids


@pytest.mark.parametrize("cause", ["cancel", "timeout", "grace", "second signal"])
def test_a_stopped_jobs_descendants_all_end_before_it_is_given_back(lab, sidecar, connect, cause):
    flags = {"timeout": ["--timeout", "2s"], "grace": ["--grace", "0"]}.get(cause, [])
    gateway = work(lab, sidecar, "--capacity", 1, *flags, "--", "sh", "-c", RUNAWAYS, lab.folder / "pids")
    broker = connect(sidecar.endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    pids = wait_for_pids(lab, lab.folder / "pids", 3)
    if cause == "cancel":
        broker.ok("cancel", keys=[1])
    elif cause != "timeout":
        gateway.signal(signal.SIGTERM)
    if cause == "second signal":
        send_second_signal(gateway, signal.SIGTERM)
    until(lambda: sidecar.metric("jobs_active") + sidecar.metric("slots_revoked") == 0)
    assert [pid for pid in pids if is_running(pid)] == []


def test_stopping_one_job_leaves_what_another_has_started(lab, sidecar):
    script = f'[ "$JOBSTREAM_KEY" = 2 ] && exec sleep 300; setsid {SLEEPER} >/dev/null 2>&1 &'
    work(lab, sidecar, "--capacity", 1, "--timeout", "1s", "--", "sh", "-c", script, lab.folder / "pids")
    events = events_by_key(activate(lab, sidecar, [{}, {}]), 1)
    assert (events[1]["event"], events[2]["code"]) == ("completed", "timeout")
    assert is_running(*wait_for_pids(lab, lab.folder / "pids", 1))


@pytest.mark.parametrize(
    ("trap", "command_first"), [("", False), ("", True), ("trap 'exit 143' TERM", True), ("trap 'exit 1' TERM", False)]
)
def test_a_supervisor_that_signals_every_process_fails_no_job(lab, sidecar, gate, trap, command_first):
    *command, script, folder = gate.command
    first = work(lab, sidecar, *command, trap + script, folder)
    activator = activate(lab, sidecar, [{}])
    ((_, _, pid),) = gate.wait_for_starts(1)
    for each in [pid, first.popen.pid] if command_first else [first.popen.pid, pid]:
        os.kill(each, signal.SIGTERM)
    assert first.wait() == 0
    gate.open()
    work(lab, sidecar, *gate.command)
    assert events_by_key(activator)[1]["event"] == "completed"


def test_a_command_that_alone_gets_sigterm_fails_its_job(lab, sidecar):
    work(lab, sidecar, "--", "sh", "-c", "kill $$")
    assert events_by_key(activate(lab, sidecar, [{}]), 1)[1]["code"] == "signal_15"


@pytest.mark.parametrize("signals", [[signal.SIGTERM, signal.SIGINT], [signal.SIGHUP]], ids=["two at once", "SIGHUP"])
def test_one_stop_lets_the_running_job_finish(lab, sidecar, gate, signals):
    gateway = work(lab, sidecar, *gate.command)
    activator = activate(lab, sidecar, [{}])
    gate.wait_for_starts(1)
    for number in signals:
        gateway.signal(number)
    until(lambda: sidecar.metric("workers") == 0)
    gate.open()
    assert gateway.wait() == 0 and "stopping" not in gateway.stderr()
    assert events_by_key(activator)[1]["event"] == "completed"


def test_sighup_drains_a_sidecar(sidecar):
    sidecar.signal(signal.SIGHUP)
    assert sidecar.wait() == 0 and "drained" in sidecar.stderr()


def test_sighup_does_nothing_under_nohup(lab, sidecar):
    gateway = work(lab, sidecar, "--", "true", prefix=["nohup"])
    until(sidecar.subscribed_gateways)
    gateway.signal(signal.SIGHUP)
    assert len(events_by_key(activate(lab, sidecar, [{}]))) == 1 and "finishing" not in gateway.stderr_so_far()


def test_work_names_the_results_that_it_cannot_deliver(lab, sidecar, gate):
    gateway = work(lab, sidecar, *gate.command)
    activate(lab, sidecar, [{"key": "invoice-7"}])
    ((_, _, pid),) = gate.wait_for_starts(1)
    sidecar.kill()
    gate.open()
    until(lambda: not is_running(pid))
    gateway.signal(signal.SIGTERM)
    gateway.wait_for_stderr("invoice-7")
    send_second_signal(gateway, signal.SIGTERM)
    assert gateway.wait() == 1
    *reminders, last = (line for line in gateway.stderr().splitlines() if "invoice-7" in line)
    waiting = f'waiting for {sidecar.endpoint} to take the result of 1 job: "invoice-7"'
    assert set(reminders) == {f"jobstream: {waiting}; trying again"} and last == f"jobstream: gave up {waiting}"
    # The lost session brings one reminder and each signal another, but those within a second of each other are one.
    assert len(reminders) <= 3


def test_a_command_that_reads_the_terminal_gets_an_error(lab, sidecar):
    screen, terminal = pty.openpty()
    lab.callback(os.close, screen), lab.callback(os.close, terminal)
    options = {"stdin": terminal, "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)}
    work(lab, sidecar, "--", "sh", "-c", "read -r password < /dev/tty", **options)
    assert "/dev/tty" in events_by_key(activate(lab, sidecar, [{}]), 1)[1]["error"]


@pytest.mark.usefixtures("pid_namespaces")
@pytest.mark.parametrize(
    ("words", "exit_code"),
    [
        (["work", "--type", "t", "--connect", "{absent}", "--", "true"], 0),
        (["activate", "--connect", "{absent}", "{jobs}"], 128 + signal.SIGTERM),
        (["tap", "--push", "{absent}"], 128 + signal.SIGTERM),
        (["status", "--watch", "--connect", "{absent}"], 128 + signal.SIGTERM),
    ],
)
def test_a_command_stops_on_sigterm_as_pid_1(lab, words, exit_code):
    names = {"absent": f"127.0.0.1:{free_port()}", "jobs": lab.job_file([{"job_type": "t"}])}
    outer = lab.spawn(*AS_PID_1, JOBSTREAM, *(word.format(**names) for word in words))
    outer.wait_for_stderr("cannot reach")
    os.kill(*children_of(outer.popen.pid), signal.SIGTERM)
    assert outer.wait() == exit_code


@pytest.mark.usefixtures("pid_namespaces")
def test_orphans_are_reaped_as_pid_1(lab, sidecar):
    outer = work(lab, sidecar, "--", "sh", "-c", "(sleep 0.05 &)", prefix=AS_PID_1)
    assert len(events_by_key(activate(lab, sidecar, [{}] * 5))) == 5
    (init,) = children_of(outer.popen.pid)
    until(lambda: len(children_of(init)) == 1)
