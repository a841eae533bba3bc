"""Priorities, concurrency keys, tenants, progress and traces, from a job file to the command of `work`."""

import os
import sys

import pytest
from support.lab import until
from support.work import activate, events_by_key, work

TRACEPARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
# Fails on an attempt without a checkpoint, after it has run its key as a script with stdout as its progress.
CHECKPOINT_AS_RESULT = """
[ -n "${JOBSTREAM_CHECKPOINT+set}" ] && exec printenv JOBSTREAM_CHECKPOINT
eval "$JOBSTREAM_KEY" >&"$JOBSTREAM_PROGRESS_FD"
exit 1
"""


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


def started_keys(gate, count):
    return [key for key, _, _ in gate.wait_for_starts(count)]


def progress_of(sidecar, connect, key):
    jobs = connect(sidecar.endpoint).hello("operator", "ops").ok("find_job", key=key)["jobs"]
    return jobs and jobs[0].get("progress")


def test_jobs_start_by_priority_and_then_in_the_files_order(lab, sidecar, gate):
    priorities = {"bulk-1": None, "last": -(2**31), "soon-1": 5, "bulk-2": 0, "first": 2**31 - 1, "soon-2": 5}
    activator = activate(lab, sidecar, [{"key": key, "priority": each} for key, each in priorities.items()])
    until(lambda: sidecar.metric("jobs_waiting") == 6)
    gate.open()
    work(lab, sidecar, "--capacity", 1, *gate.command)
    assert activator.wait() == 0
    assert started_keys(gate, 6) == ["first", "soon-1", "soon-2", "bulk-1", "bulk-2", "last"]


def test_a_key_keeps_its_limit_and_order_and_delays_no_other(lab, sidecar, gate):
    jobs = [{"key": f"a{n}", "concurrency_key": "a", "concurrency_limit": 2} for n in range(4)]
    jobs += [{"key": f"b{n}", "concurrency_key": "b"} for n in range(2)]
    work(lab, sidecar, "--capacity", 8, *gate.command)
    activator = activate(lab, sidecar, jobs)
    assert sorted(started_keys(gate, 3)) == ["a0", "a1", "b0"]
    for count, (ended, following) in enumerate([("a1", "a2"), ("b0", "b1"), ("a0", "a3")], 4):
        until(lambda count=count: sidecar.metric("jobs_waiting") == 7 - count)
        gate.open(ended)
        assert started_keys(gate, count)[count - 1 :] == [following]
    gate.open()
    assert len(events_by_key(activator)) == 6


def test_a_running_job_holds_its_key_across_a_restart_of_the_sidecar(lab, gate):
    sidecar = lab.sidecar("--reclaim-window", "5s")
    work(lab, sidecar, "--capacity", 4, *gate.command)
    jobs = [{"key": f"a{n}", "concurrency_key": "a"} for n in range(3)]
    activator = activate(lab, sidecar, jobs)
    until(lambda: gate.starts() and sidecar.metric("jobs_waiting") == 2)
    sidecar.restart()
    until(lambda: "concurrency_limit" in lab.run("job", "a2", "--json", "--connect", sidecar.endpoint).stdout())
    assert sidecar.metric("jobs_active") == 1 and started_keys(gate, 1) == ["a0"]
    gate.open()
    assert activator.wait() == 0 and started_keys(gate, 3) == ["a0", "a1", "a2"]


def test_all_tenants_take_turns(lab, sidecar, gate):
    jobs = [{"key": f"{tenant}{n}", "tenant": tenant} for tenant in "abc" for n in range(3)]
    activator = activate(lab, sidecar, [*jobs, *({"key": f"d{n}"} for n in range(3))])
    until(lambda: sidecar.metric("jobs_waiting") == 12)
    gate.open()
    work(lab, sidecar, "--all-tenants", "--capacity", 1, *gate.command)
    assert activator.wait() == 0
    keys = started_keys(gate, 12)
    assert [sorted(keys[4 * n : 4 * n + 4]) for n in range(3)] == [[f"{each}{n}" for each in "abcd"] for n in range(3)]


def test_all_tenants_excludes_a_named_one(lab, sidecar):
    gateway = work(lab, sidecar, "--all-tenants", "--tenant", "acme", "--", "true")
    assert gateway.wait() == 2 and "--all-tenants" in gateway.stderr() and "--tenant" in gateway.stderr()


def test_a_command_gets_its_jobs_trace_and_never_the_workers(lab, sidecar):
    inherited = {"TRACEPARENT": "own", "TRACESTATE": "own", "JOBSTREAM_CHECKPOINT": "own"}
    script = 'echo "${TRACEPARENT-none} ${TRACESTATE-none} ${JOBSTREAM_CHECKPOINT-none} $JOBSTREAM_PRIORITY"'
    work(lab, sidecar, "--", "sh", "-c", script, env={**os.environ, **inherited})
    cases = [
        ({"traceparent": TRACEPARENT, "tracestate": "a=1,b=$(id)"}, f"{TRACEPARENT} a=1,b=$(id)"),
        ({"TraceParent": TRACEPARENT}, f"{TRACEPARENT} none"),
        ({}, "none none"),
        ({"traceparent": 7, "tracestate": "a\0b"}, "none none"),
        ({"traceparent": TRACEPARENT, "tracestate": "x" * 200_000}, "none none"),
    ]
    events = events_by_key(activate(lab, sidecar, [{"headers": headers, "priority": -3} for headers, _ in cases]))
    for key, (_, expected) in enumerate(cases, 1):
        assert events[key]["variables"] == {"stdout": f"{expected} none -3\n"}


def test_the_last_line_of_progress_is_the_checkpoint_of_a_retry(lab, sidecar):
    cases = {
        """echo '{"row": 1}'; echo '{"row": 2.0}'""": ({"row": 2.0}, None),
        r"printf 'one\n50%%\r\n\n'": ({"progress": "50%"}, None),
        "printf 'no line end'": ({"progress": "no line end"}, None),
        "printf 'whole\\nhal'; kill -9 $$": ({"progress": "whole"}, None),
        "echo '{oops'": ({"progress": "{oops"}, "not as an object"),
        "echo fits; printf '%05000d\\n' 1 2; head -c 3000000 /dev/zero": ({"progress": "fits"}, "over 4 KiB"),
        "yes | head -n 1000000; echo last": ({"progress": "last"}, "lines of progress a second"),
    }
    gateway = work(lab, sidecar, "--", "sh", "-c", CHECKPOINT_AS_RESULT)
    events = events_by_key(activate(lab, sidecar, [{"key": key} for key in cases], "--retries", 1))
    gateway.popen.terminate()
    assert gateway.wait() == 0
    for key, (checkpoint, warning) in cases.items():
        assert events[key]["variables"] == checkpoint
        logged = [line for line in gateway.stderr().splitlines() if f"warning: job {key}: " in line]
        assert [warning in line for line in logged] == ([True] if warning else [])


def test_progress_hides_no_descriptor_that_the_worker_was_given(lab, sidecar):
    (lab.folder / "given").write_text("given")
    script = 'echo 1 >&"$JOBSTREAM_PROGRESS_FD" && cat <&7'
    work(lab, sidecar, "--", "sh", "-c", script, prefix=["sh", "-c", 'exec "$@" 7<"$0"', lab.folder / "given"])
    assert events_by_key(activate(lab, sidecar, [{}]))[1]["variables"] == {"stdout": "given"}


@pytest.mark.parametrize("restarts_sidecar", [False, True])
def test_progress_outlives_a_killed_worker(lab, connect, restarts_sidecar):
    sidecar = lab.sidecar("--reclaim-window", "2s")
    script = (
        "import os, signal;"
        "open('/dev/fd/' + os.environ['JOBSTREAM_PROGRESS_FD'], 'w', 1).write('{\"row\": 7}\\n');"
        "signal.pause()"
    )
    first = work(lab, sidecar, "--", sys.executable, "-c", script)
    activator = activate(lab, sidecar, [{}])
    until(lambda: progress_of(sidecar, connect, 1) == {"row": 7})
    if restarts_sidecar:
        sidecar.restart()
        until(lambda: progress_of(sidecar, connect, 1) == {"row": 7})
    first.kill()
    work(lab, sidecar, "--", "printenv", "JOBSTREAM_CHECKPOINT")
    assert events_by_key(activator)[1]["variables"] == {"row": 7}


def test_an_outcome_has_the_time_waited_and_run(lab, sidecar, connect):
    activator = activate(lab, sidecar, [{}])
    operator = connect(sidecar.endpoint).hello("operator", "ops")
    until(lambda: any(job["waiting_ms"] >= 100 for job in operator.ok("find_job", key=1)["jobs"]))
    work(lab, sidecar, "--", "sleep", "0.2")
    assert activator.wait() == 0
    (outcome,) = activator.json_lines()
    assert outcome["waited_ms"] >= 100 and outcome["ran_ms"] >= 190


def test_activate_names_a_pause_and_keeps_it_across_a_restart(lab, connect):
    sidecar = lab.sidecar("--reclaim-window", "100ms")
    pause = {"kind": "pause", "name": "t"}
    long_over = {"kind": "cordon", "name": "gw", "lifted": True}
    connect(sidecar.endpoint).hello("operator", "ann").ok("control", controls=[pause, long_over])
    work(lab, sidecar, "--", "true")
    activator = activate(lab, sidecar, [{}, {}], "--name", "b")
    activator.wait_for_stderr('the type "t" is paused, by operator ann')
    sidecar.restart()
    operator = connect(sidecar.endpoint).hello("operator", "bob")
    until(lambda: [job["why"] for job in operator.ok("find_job", key=2)["jobs"]] == ["paused"])
    operator.ok("cancel_job", broker="b", key=1)
    operator.ok("control", controls=[{**pause, "lifted": True}])
    assert events_by_key(activator, 1) == {1: {"event": "returned", "reason": "cancelled"}, 2: {"event": "completed"}}
    assert 'the type "t" is resumed, by operator bob' in activator.stderr() and "cordon" not in activator.stderr()
