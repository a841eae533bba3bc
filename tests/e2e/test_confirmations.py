"""`activate` confirms an outcome once its line is written, and until then a gateway keeps the result."""

import signal
import subprocess

import pytest
from support.lab import until


def start_gateway(lab, gate, *sidecars):
    flags = [word for sidecar in sidecars for word in ("--connect", sidecar.endpoint)]
    gateway = lab.jobstream("work", *flags, "--type", "t", *gate.command)
    until(lambda: all(sidecar.subscribed_gateways() for sidecar in sidecars))
    return gateway


@pytest.mark.parametrize("then", ["nothing", "the sidecar restarts", "the broker moves"])
def test_a_result_without_a_line_is_delivered_again_and_not_made_again(lab, gate, then):
    first, second = lab.sidecar(), lab.sidecar()
    start_gateway(lab, gate, first, second)
    activate = ["activate", lab.job_file([{"job_type": "t"}]), "--name", "p1"]
    crashing = lab.jobstream(*activate, "--connect", first.endpoint, "--term", 1)
    ((_, _, pid),) = gate.wait_for_starts(1)
    crashing.signal(signal.SIGSTOP)
    until(lambda: crashing.proc_state() == "T")
    gate.open()
    until(lambda: first.metric("commands_total", op="complete") == 1)
    crashing.kill()
    if then == "the sidecar restarts":
        first.restart()

    home = second if then == "the broker moves" else first
    heir = lab.run(*activate, "--connect", home.endpoint, "--term", 2, "--again")
    assert (heir.code, heir.outcomes()) == (0, [{"event": "completed", "key": 1, "variables": {"pid": pid}}])
    assert len(gate.starts()) == 1
    assert home.metric("commands_total", op="confirm") == 1


def test_an_outcome_whose_line_cannot_be_written_is_not_confirmed(lab, gate):
    sidecar = lab.sidecar()
    start_gateway(lab, gate, sidecar)
    gate.open()
    activate = ["activate", lab.job_file([{"job_type": "t"}]), "--connect", sidecar.endpoint, "--name", "b"]
    with open("/dev/full", "wb") as full_disk:
        assert lab.run(*activate, stdout=full_disk).code == 1
    assert sidecar.metric("commands_total", op="confirm") == 0
    assert lab.run(*activate).code == 0
    assert len(gate.starts()) == 1

    # That line was written, so the same input now asks for a new run.
    assert lab.run(*activate).code == 0
    assert len(gate.starts()) == 2


def test_a_failure_is_confirmed_while_its_retry_waits(lab, connect):
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "g").add_worker("t").subscribe()
    lab.jobstream("activate", lab.job_file([{"job_type": "t"}]), "--connect", sidecar.endpoint, "--retries", 1)
    (job,) = gateway.take_jobs(1)
    gateway.ok("fail", jobs=[{"lease": job["lease"], "error": "later", "retry_after_ms": 3_600_000}])
    until(lambda: sidecar.metric("commands_total", op="confirm") == 1)


@pytest.mark.parametrize("elsewhere", [False, True])
def test_a_deposed_leader_says_so_and_exits_though_its_input_is_open(lab, gate, elsewhere):
    first, second = lab.sidecar(), lab.sidecar()
    start_gateway(lab, gate, first, second)
    activate = ["activate", "--name", "p1", "--connect"]
    old = lab.jobstream(*activate, first.endpoint, "--term", 1, stdin=subprocess.PIPE, bufsize=0)
    with old.popen.stdin as jobs:
        jobs.write(b'{"job_type": "t"}\n')
        ((_, _, pid),) = gate.wait_for_starts(1)
        home = second if elsewhere else first
        new = lab.jobstream(*activate, home.endpoint, "--term", 2, "--again", lab.job_file([{"job_type": "t"}]))
        assert old.wait() == 1
    assert "p1 is deposed" in old.stderr()
    assert old.json_lines() == [{"event": "abandoned", "key": 1}]

    gate.open()
    assert new.wait() == 0
    assert new.outcomes() == [{"event": "completed", "key": 1, "variables": {"pid": pid}}]
    assert len(gate.starts()) == 1


def test_a_lower_term_is_refused_and_disturbs_nothing(lab, gate):
    sidecar = lab.sidecar()
    start_gateway(lab, gate, sidecar)
    activate = ["activate", lab.job_file([{"job_type": "t"}]), "--connect", sidecar.endpoint, "--name", "p1"]
    leader = lab.jobstream(*activate, "--term", 2**64 - 1)
    gate.wait_for_starts(1)
    late = lab.run(*activate, "--term", 4)
    assert late.code == 1 and "(deposed)" in late.stderr()
    gate.open()
    assert (leader.wait(), leader.stderr(), len(gate.starts())) == (0, "", 1)


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [(["--term", 1], "--name"), (["--name", "p", "--term", 0], "--term"), (["--name", "p", "--term", "x"], "--term")],
)
def test_a_bad_term_is_bad_input(lab, flags, complaint):
    refused = lab.run("activate", *flags)
    assert refused.code == 2 and complaint in refused.stderr()
