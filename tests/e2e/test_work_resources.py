"""`work` with a program that cannot start, too few descriptors or processors, and several job types."""

import os
import re
from pathlib import Path

import pytest
from support.lab import until
from support.work import activate, events_by_key, work

GOOD_SCRIPT = b"#!/bin/sh\necho '{}'\n"


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


def save_script(lab, content):
    draft = lab.folder / "draft"
    draft.write_bytes(content)
    draft.chmod(0o755)
    return draft.rename(lab.folder / "script")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"echo '{}'\n", "does not start with a line such as #!/bin/sh"),
        (b"", "does not start with a line such as #!/bin/sh"),
        (b"#!\n", "names no interpreter"),
        (b"#!/bin/sh\r\n", "Windows line ends"),
        (b"#!/bin/sh -e\r\n", "Windows line ends"),
        (b"#!/usr/bin/env sh\r\n", "Windows line ends"),
        (b"\xef\xbb\xbf" + GOOD_SCRIPT, "byte-order mark"),
        (GOOD_SCRIPT.decode().encode("utf-16"), "byte-order mark"),
        (b"#!/no/such/python\n", 'needs the interpreter "/no/such/python"'),
        (b"#! /usr/bin/env no-such-python\n", 'needs the interpreter "no-such-python"'),
    ],
)
def test_a_script_that_cannot_start_is_refused_with_the_cause(lab, sidecar, content, cause):
    gateway = work(lab, sidecar, "--", save_script(lab, content))
    assert gateway.wait() == 2 and cause in gateway.stderr()


@pytest.mark.parametrize("line", ["#! /bin/sh -e", "#!/usr/bin/env sh", "#!/usr/bin/env -S A=1 sh -e\r"])
def test_a_script_that_can_start_is_not_refused(lab, sidecar, line):
    work(lab, sidecar, "--", save_script(lab, f"{line}\ntrue\n".encode()))
    assert events_by_key(activate(lab, sidecar, [{}])) == {1: {"event": "completed"}}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x7fELF\0", "Exec format error"),
        (b"#!/usr/bin/env no-such-python\n", "not on the PATH"),
        (Path("/bin/true").read_bytes().replace(b"libc.so", b"libq.so"), "libq.so.6: cannot open"),
    ],
    ids=["format", "interpreter", "library"],
)
def test_a_program_that_breaks_later_fails_no_job_and_is_tried_again(lab, sidecar, content, cause):
    gateway = work(lab, sidecar, "--capacity", 2, "--", save_script(lab, GOOD_SCRIPT))
    until(sidecar.subscribed_gateways)
    save_script(lab, content)
    activator = activate(lab, sidecar, [{}] * 50)
    until(lambda: gateway.stderr_so_far().count(cause) >= 3 and sidecar.metric("slots_free") == 0)
    save_script(lab, GOOD_SCRIPT)
    assert len(events_by_key(activator)) == 50
    assert sidecar.metric("jobs_requeued_total") < 50, "the worker did not pause"


def test_a_script_that_is_mended_just_as_it_fails_to_start_fails_no_job(lab, sidecar):
    good = save_script(lab, GOOD_SCRIPT).rename(lab.folder / "good")
    # This env finds no interpreter, and the script is whole again by the time that it exits.
    env = save_script(lab, f'#!/bin/sh\ncp {good} "$2"\nexit 127\n'.encode()).rename(lab.folder / "env")
    gateway = work(lab, sidecar, "--", save_script(lab, GOOD_SCRIPT))
    until(sidecar.subscribed_gateways)
    save_script(lab, f"#!{env} no-such-python\n".encode())
    activator = activate(lab, sidecar, [{}])
    until(lambda: re.search("job 1 (goes back|failed)", gateway.stderr_so_far()))
    save_script(lab, GOOD_SCRIPT)
    assert events_by_key(activator)[1]["event"] == "completed"


def test_the_soft_descriptor_limit_is_raised_for_work_but_not_for_its_commands(lab, sidecar, gate):
    *command, script, folder = gate.command
    script = f'[ "$(ulimit -n)" = 64 ] || exit 1; {script}'
    gateway = work(lab, sidecar, "--capacity", 20, *command, script, folder, prefix=["prlimit", "--nofile=64:512"])
    activator = activate(lab, sidecar, [{}] * 20)
    gate.wait_for_starts(20)
    gate.open()
    assert len(events_by_key(activator)) == 20 and "goes back" not in gateway.stop().stderr()


def test_a_capacity_beyond_the_hard_descriptor_limit_is_refused(lab, sidecar):
    gateway = work(lab, sidecar, "--capacity", 300, "--", "true", prefix=["prlimit", "--nofile=1024:1024"])
    assert gateway.wait() == 2 and "the hard limit on open files is 1024" in gateway.stderr()


@pytest.mark.heavy
def test_running_out_of_descriptors_fails_no_job(lab, sidecar):
    gateway = work(lab, sidecar, "--", "true")
    until(sidecar.subscribed_gateways)
    in_use = len(os.listdir(f"/proc/{gateway.popen.pid}/fd"))

    def set_limit(count):
        assert lab.spawn("prlimit", "--pid", gateway.popen.pid, f"--nofile={count}:").wait() == 0

    set_limit(in_use + 2)
    activator = activate(lab, sidecar, [{}] * 5)
    until(lambda: re.search(r"job \d goes back .*Too many open files", gateway.stderr_so_far()))
    set_limit(in_use + 100)
    assert len(events_by_key(activator)) == 5


def test_the_default_capacity_keeps_to_the_affinity(lab, sidecar):
    work(lab, sidecar, "--", "true", prefix=["taskset", "--cpu-list", min(os.sched_getaffinity(0))])
    assert until(lambda: sidecar.metric("slots_free")) == 1


def test_several_types_share_one_capacity_and_the_oldest_job_goes_first(lab, sidecar, gate, connect):
    work(lab, sidecar, "--type", "u", "--capacity", 1, *gate.command)
    until(lambda: sidecar.metric("slots_free") == 2)
    broker = connect(sidecar.endpoint).hello("broker", "b")
    keys = ["t0", "u0", "u1", "t1", "u2"]
    for key in keys:
        broker.ok("offer", jobs=[{"key": key, "job_type": key[0]}])
        gate.wait_for_starts(1)
        # Ages are compared in milliseconds.
        until(lambda key=key: broker.ok("find_job", key=key)["jobs"][0].get("waiting_ms", 50) >= 50)
    for count, key in enumerate(keys, 1):
        gate.wait_for_starts(count)
        # No other job is held here, so another gateway could run it.
        until(lambda: sidecar.metric("jobs_active") == 1 and sidecar.metric("slots_free") == 0)
        assert [start[:2] for start in gate.starts()] == [(each, 1) for each in keys[:count]]
        gate.open(key)
