"""`activate`, `work`, `tap` and `demo`, as a user runs them."""

import hashlib
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.lab import until
from support.work import activate, events_by_key, work


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


def test_every_file_gets_one_right_checksum_though_a_gateway_is_killed(lab, sidecar):
    files = sorted(path for path in Path("/usr/include/boost").rglob("*.hpp") if path.is_file())[:400]
    assert len(files) == 400
    command = ["--capacity", 4, "--", "sh", "-c", 'sleep 0.01; sha256sum < "$JOBSTREAM_HEADER_PATH"']
    doomed, _ = work(lab, sidecar, *command), work(lab, sidecar, *command)
    until(lambda: len(sidecar.subscribed_gateways()) == 2)
    activator = activate(lab, sidecar, [{"key": str(path), "headers": {"path": str(path)}} for path in files])
    until(lambda: activator.stdout().count("\n") >= 150)
    doomed.signal(signal.SIGKILL)

    results = {key: event["variables"]["stdout"].split()[0] for key, event in events_by_key(activator).items()}
    assert results == {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert sidecar.metric("jobs_requeued_total", reason="disconnected") > 0


def test_a_command_gets_its_job_and_its_arguments_untouched(lab, sidecar):
    script = (
        "import json, os, sys;"
        "mine = {k[10:]: v for k, v in os.environ.items() if k.startswith('JOBSTREAM_')};"
        "print(json.dumps({'argv': sys.argv[1:], 'stdin': sys.stdin.read(), 'env': mine}))"
    )
    arguments = ["[1,2]", "$(id)", "--help", "--", ""]
    work(lab, sidecar, "--fetch", "one, big", "--tenant", "acme", "--", sys.executable, "-c", script, *arguments)
    variables = {"one": 1.0, "secret": "x", "big": 2**64 - 1}
    job = {"key": "a;`id`", "tenant": "acme", "headers": {"trace-id": "7", "n": [1]}, "variables": variables}

    seen = events_by_key(activate(lab, sidecar, [job], "--name", "b"))["a;`id`"]["variables"]
    assert seen["argv"] == arguments
    assert seen["stdin"] == '{"one":1.0,"big":18446744073709551615}\n'
    assert seen["env"] == {
        **{"KEY": "a;`id`", "ATTEMPT": "1", "JOB_TYPE": "t", "TENANT": "acme", "BROKER": "b"},
        **{"HEADERS": '{"trace-id":"7","n":[1]}', "HEADER_TRACE_ID": "7", "HEADER_N": "[1]"},
        **{"PRIORITY": "0", "PROGRESS_FD": "7"},
    }


def test_what_a_command_does_becomes_its_result(lab, sidecar):
    cases = {
        "echo '{\"n\": 1.0}'": {"event": "completed", "variables": {"n": 1.0}},
        "echo '[1]'": {"event": "completed", "variables": {"stdout": "[1]\n"}},
        r"printf '\377'": {"event": "completed", "variables": {"stdout": "/w=="}},
        "true": {"event": "completed"},
        "seq 9999 >&2; echo last >&2; exit 3": {"event": "failed", "code": "exit_3"},
        "kill -9 $$": {"event": "failed", "code": "signal_9"},
        "head -c 5000000 /dev/zero": {"event": "failed", "code": "result_too_large"},
    }
    work(lab, sidecar, "--", "sh", "-c", 'eval "$JOBSTREAM_KEY"')
    unread_input = {"padding": "x" * 500_000}
    events = events_by_key(activate(lab, sidecar, [{"key": key, "variables": unread_input} for key in cases]), 1)
    errors = [event.pop("error") for key in cases if (event := events[key])["event"] == "failed"]
    assert events == cases
    assert errors[0].endswith("9999\nlast") and len(errors[0]) <= 2048


def test_a_failed_job_is_retried_as_often_as_asked(lab, sidecar):
    script = 'echo >> "$0/runs-$JOBSTREAM_KEY"; [ "$(wc -l < "$0/runs-$JOBSTREAM_KEY")" -ge "$JOBSTREAM_KEY" ]'
    work(lab, sidecar, "--", "sh", "-c", script, lab.folder)
    events = events_by_key(activate(lab, sidecar, [{"key": 3}, {"key": 4}], "--retries", 2), 1)
    assert (events[3]["event"], events[4]["event"]) == ("completed", "failed")
    assert (lab.folder / "runs-4").read_text() == "\n" * 3


def test_stdin_is_streamed_and_a_bad_line_loses_no_result(lab, sidecar):
    work(lab, sidecar, "--", "cat")
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, stdin=subprocess.PIPE, bufsize=0)
    activator.popen.stdin.write(b'{"job_type": "t", "variables": {"n": 1}}\n')
    assert until(activator.outcomes) == [{"event": "completed", "key": 1, "variables": {"n": 1}}]
    activator.popen.stdin.write(b'{"job_type": "unserved"}\n{"job_tpye": "t"}\n')
    assert events_by_key(activator, 2)[2] == {"event": "returned", "reason": "cancelled"}
    assert 'stdin, line 3: unknown field "job_tpye"' in activator.stderr()


def test_a_file_with_a_mistake_runs_no_job(lab, sidecar):
    activator = activate(lab, sidecar, [{"key": 1}, {"key": 1}])
    assert events_by_key(activator, 2) == {} and "line 2: the key 1 is repeated" in activator.stderr()
    assert sidecar.metric("commands_total") == 0


def test_a_type_that_no_one_serves_is_named(lab, sidecar):
    activator = activate(lab, sidecar, [{"job_type": "misspelt", "tenant": "acme"}])
    activator.wait_for_stderr('waiting for a worker of the type "misspelt" for the tenant "acme"')


def test_progress_shows_on_a_terminal_only(lab, sidecar):
    work(lab, sidecar, "--", "true")
    screen, terminal = pty.openpty()
    assert activate(lab, sidecar, [{}, {}], stderr=terminal).wait() == 0
    assert b"2 completed, 0 failed" in os.read(screen, 1 << 16)
    os.close(screen), os.close(terminal)
    unwatched = activate(lab, sidecar, [{}])
    assert unwatched.wait() == 0 and unwatched.stderr() == ""


def test_a_revoked_jobs_command_is_ended(lab, sidecar, gate, connect):
    work(lab, sidecar, *gate.command)
    broker = connect(sidecar.endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": 1, "job_type": "t"}])
    ((_, _, pid),) = gate.wait_for_starts(1)
    broker.ok("cancel", keys=[1])
    until(lambda: not Path(f"/proc/{pid}").exists() and sidecar.metric("slots_revoked") == 0)


def test_sigterm_lets_running_commands_finish(lab, sidecar, gate):
    gateway = work(lab, sidecar, "--capacity", 1, *gate.command)
    activator = activate(lab, sidecar, [{}, {}])
    gate.wait_for_starts(1)
    gateway.signal(signal.SIGTERM)
    until(lambda: sidecar.metric("workers") == 0)
    gate.open()
    assert gateway.wait() == 0 and len(gate.starts()) == 1
    assert [event["key"] for event in until(activator.json_lines)] == [1]
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="bye") == 1


def test_the_tap_shows_jobs_as_harmless_text(lab, sidecar):
    flags = [[], ["--json", "--type", "t"], ["--no-variables", "--gateway", "gw"], ["--gateway", "g"]]
    taps = text, as_json, bare, other = [lab.jobstream("tap", "--push", sidecar.push, *each) for each in flags]
    until(lambda: all("listening" in tap.stderr_so_far() for tap in taps))
    work(lab, sidecar, "--name", "gw", "--", "true")
    nasty = "\x1b[2J\n\x9b\u202e"
    events_by_key(activate(lab, sidecar, [{"key": nasty, "variables": {"v": nasty}}]))

    (job,) = until(as_json.json_lines)
    assert (job["gateway"], job["key"], job["variables"]) == ("gw", nasty, {"v": nasty})
    assert 'variables={"v":"\\u001b[2J\\n\\u009b\\u202e"}\n' in until(text.stdout) and text.stdout().isascii()
    assert "variables" not in until(bare.stdout) and other.stdout() == ""


def test_a_slow_tap_says_what_it_missed(lab, connect):
    sidecar = lab.sidecar("--heartbeat-timeout", "1m")
    tap = lab.jobstream("tap", "--push", sidecar.push, "--no-variables")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t")
    broker, keys = connect(sidecar.endpoint).hello("broker", "b"), iter(range(1_000_000))

    def run_a_job(size_bytes=0):
        broker.ok("offer", jobs=[{"key": next(keys), "job_type": "t", "variables": {"v": "x" * size_bytes}}])
        gateway.ok("complete", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"]}])

    until(lambda: run_a_job() or tap.stdout())
    tap.signal(signal.SIGSTOP)
    for _ in range(3500):
        run_a_job(20_000)
    tap.signal(signal.SIGCONT)
    until(lambda: run_a_job() or "missed" in tap.stderr_so_far())


def test_the_demo_counts_every_job(lab):
    demo = lab.run("demo", "--namespace", "trial")
    assert demo.code == 0 and "240 jobs, 240 results, 240 correct" in demo.stdout()


def test_logs_hold_no_values_tokens_or_forged_lines(lab, connect):
    sidecar = lab.sidecar("--log-level", "trace", "--log-format", "json")
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", worker_id='w"1')
    broker = connect(sidecar.endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": "k\n{}", "job_type": "t", "variables": {"card": "very-secret"}}])
    gateway.ok("fail", jobs=[{"lease": gateway.take_jobs(1)[0]["lease"], "error": "very-secret"}])
    broker.take_events(1)
    broker.ok("bye")
    log = sidecar.stop().stderr()
    levels = [json.loads(line)["level"] for line in log.splitlines()]
    assert levels.count("trace") == 1 and "debug" in levels
    assert not any(secret in log for secret in ("very-secret", gateway.session, broker.session))
