"""What a command gets from `work`, and what becomes of all that it prints."""

import json
import struct
import sys

import msgpack
import pytest
from support.lab import until
from support.work import activate, events_by_key, work

# Each job's key is its script.
RUN_THE_KEY = ["--", "bash", "-c", 'eval "$JOBSTREAM_KEY"']


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


def run_scripts(lab, sidecar, scripts, *flags, exit_code=0):
    gateway = work(lab, sidecar, *flags, *RUN_THE_KEY)
    events = events_by_key(activate(lab, sidecar, [{"key": script} for script in scripts]), exit_code)
    return gateway, [events[script] for script in scripts]


def test_a_result_that_passes_through_tee_arrives(lab, sidecar):
    scripts = [f"exec > >(tee /dev/null); echo '{{\"n\": {n}}}'" for n in range(40)]
    _, events = run_scripts(lab, sidecar, scripts)
    assert [event.get("variables") for event in events] == [{"n": n} for n in range(40)]


def test_a_background_process_neither_holds_up_a_job_nor_spoils_its_result(lab, sidecar):
    # Each ends when its pipe closes, so a job that waited for it would wait for ever.
    holder = "(while echo tick >&2; do sleep 0.01; done) &"
    spoiler = "(while kill -0 $$; do sleep 0.01; done; yes) 2>/dev/null &"
    gateway, events = run_scripts(lab, sidecar, [f"{holder} echo text", f"{spoiler} echo '{{\"n\": 1}}'"])
    assert [event["variables"] for event in events] == [{"stdout": "text\n"}, {"n": 1}]
    gateway.wait_for_stderr("echo text: a process that the command left behind still holds its stdout")


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        ('{"id": 123456789012345678901234567890}', "does not fit in 64 bits"),
        ('{"a": 1, "a": 2}', "is repeated"),
        ('\n {"mean": NaN}', "NaN"),
        ('{"file": "caf\\udce9"}', "surrogate"),
        ('{"deep": ' + "[" * 126 + "]" * 126 + "}", "too deep"),
    ],
    ids=["integer", "name", "nan", "surrogate", "depth"],
)
def test_an_object_that_cannot_be_carried_is_kept_as_text_with_a_warning(lab, sidecar, output, cause):
    gateway = work(lab, sidecar, "--", "printf", "%s", output)
    assert events_by_key(activate(lab, sidecar, [{"key": 7}]))[7]["variables"] == {"stdout": output}
    assert cause in until(lambda: gateway.stderr_so_far().partition("warning: job 7: ")[2])


@pytest.mark.parametrize(
    ("packed", "text", "warning"),
    [
        (b"\xca" + struct.pack(">f", 2.0**48), "281474976710656.0", None),
        (b"\xca" + struct.pack(">f", 0.1), "0.10000000149011612", None),
        (msgpack.packb(msgpack.Timestamp(1)), '{"ext":-1,"base64":"AAAAAQ=="}', None),
        (b"\xa4caf\xe9", '"caf\ufffd"', "its variables have a string that is not UTF-8"),
        (msgpack.packb(float("inf")), "null", "its variables have a NaN or an infinity"),
    ],
)
def test_a_variable_reaches_a_command_and_a_tap_exactly_or_with_a_warning(lab, sidecar, connect, packed, text, warning):
    tap = lab.jobstream("tap", "--push", sidecar.push)
    tap.wait_for_stderr("listening")
    gateway = work(lab, sidecar, "--", "sh", "-c", "cat >&2")
    broker = connect(sidecar.endpoint).hello("broker", "b")
    job = {"key": 1, "job_type": "t", "variables": {"v": "placeholder"}}
    offer = msgpack.packb({"op": "offer", "session": broker.session, "jobs": [job]})
    broker.dealer.send(offer.replace(msgpack.packb("placeholder"), packed))
    log = gateway.wait_for_stderr(f'job 1: {{"v":{text}}}\n')
    assert f"warning: job 1: {warning}" in log if warning else "warning" not in log
    until(lambda: f'variables={{"v":{text}}}\n' in tap.stdout())
    if warning:
        tap.wait_for_stderr(f"job 1: {warning}")
    else:
        assert "job 1" not in tap.stderr_so_far()


def test_a_commands_stderr_is_logged_line_by_line_as_harmless_text(lab, sidecar):
    gateway = work(lab, sidecar, "--", "sh", "-c", r"printf 'one\r\n\033[2Jtwo' >&2")
    events_by_key(activate(lab, sidecar, [{"key": "k"}]))
    gateway.wait_for_stderr("jobstream: job k: one\njobstream: job k: \\u001b[2Jtwo\n")


def test_a_failure_keeps_stdout_and_takes_its_code_and_retry_time_from_it(lab, sidecar):
    fields, bad_fields = {"code": "busy", "retry_after_ms": 1500, "n": 1}, {"code": "", "retry_after_ms": -1}
    outputs = ["echo no such customer", *(f"echo '{json.dumps(each)}'" for each in (fields, bad_fields)), "seq 2000000"]
    gateway, events = run_scripts(lab, sidecar, [f"{each}; echo why >&2; exit 3" for each in outputs], exit_code=1)
    failed = {"event": "failed", "error": "why", "code": "exit_3"}
    assert events[0] == {**failed, "variables": {"stdout": "no such customer\n"}}
    assert events[1] == {**failed, "code": "busy", "retry_after_ms": 1500, "variables": fields}
    assert events[2] == {**failed, "variables": bad_fields}
    assert events[3].pop("variables")["stdout"].endswith("1999999\n2000000\n") and events[3] == failed
    gateway.wait_for_stderr("its code is ignored")
    gateway.wait_for_stderr("its retry_after_ms is ignored")


def test_a_result_may_be_as_large_as_the_sidecar_allows(lab):
    sidecar = lab.sidecar("--max-job-bytes", "64KiB")
    indented = f"{sys.executable} -c 'import json; print(json.dumps(dict(n=[1] * 15_000), indent=4))'"
    scripts = ["printf %65000s", indented, "printf %66000s", "yes"]
    _, events = run_scripts(lab, sidecar, scripts, exit_code=1)
    assert [event.get("variables") for event in events[:2]] == [{"stdout": " " * 65_000}, {"n": [1] * 15_000}]
    assert [event["code"] for event in events[2:]] == ["result_too_large"] * 2


@pytest.mark.heavy
def test_output_that_cannot_be_a_result_is_not_kept(lab, sidecar):
    gateway, events = run_scripts(lab, sidecar, ["head -c 60000000 /dev/zero"], exit_code=1)
    assert events[0]["code"] == "result_too_large" and "60000000 bytes" in events[0]["error"]
    assert gateway.proc_status("VmHWM") < 40 * 1024
