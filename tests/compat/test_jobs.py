"""Jobs through each mix of old and new sidecar, gateway and broker."""

import signal
import subprocess
from pathlib import Path

from compat.versions import Mix, mixes
from support.lab import until

every_mix = mixes("sidecar", "gateway", "broker")


@every_mix
def test_keys_and_variables_arrive_unchanged(lab, mix):
    sidecar = mix.sidecar()
    mix.gateway(sidecar, "--capacity", 4, "--", "cat")
    variables = {key: {"n": key} for key in range(40)}
    variables |= {2**64 - 1: {"text": "x" * 200_000}, "7": {"whole": 1.0, "deep": [{"é😀": None}, -(2**63)]}}
    broker = mix.broker(
        sidecar, lab.job_file({"key": k, "job_type": "t", "variables": v} for k, v in variables.items())
    )
    assert broker.wait() == 0, broker.stderr()
    assert len(broker.json_lines()) == len(variables)
    assert {event["key"]: event["variables"] for event in broker.json_lines()} == variables
    assert '"whole":1.0' in broker.stdout()


@every_mix
def test_a_command_gets_the_tenant_the_headers_and_the_fetched_variables(lab, mix):
    sidecar = mix.sidecar()
    names = ["KEY", "ATTEMPT", "JOB_TYPE", "TENANT", "BROKER", "HEADER_TRACE_ID", "HEADERS"]
    script = "echo " + " ".join(f'"$JOBSTREAM_{name}"' for name in names) + "; cat"
    namespace = ["--namespace", "run-7"]
    mix.gateway(sidecar, *namespace, "--tenant", "acme", "--fetch", "a", "--", "sh", "-c", script)
    job = {"key": "k", "job_type": "t", "tenant": "acme", "headers": {"trace-id": "x"}, "variables": {"a": 1, "b": 2}}
    broker = mix.broker(sidecar, *namespace, "--create", "--name", "b", lab.job_file([job]))
    assert broker.wait() == 0, broker.stderr()
    (event,) = broker.json_lines()
    assert event["variables"]["stdout"].splitlines() == ['k 1 t acme b x {"trace-id":"x"}', '{"a":1}']


@every_mix
def test_each_retry_runs_and_the_last_failure_is_reported(lab, mix):
    sidecar, runs = mix.sidecar(), lab.folder / "runs"
    mix.gateway(sidecar, "--", "sh", "-c", 'echo >> "$0"; echo "run $(wc -l < "$0")" >&2; exit 3', runs)
    broker = mix.broker(sidecar, "--retries", 2, lab.job_file([{"job_type": "t"}]))
    assert broker.wait() == 1
    (event,) = broker.json_lines()
    assert (event["event"], event["code"]) == ("failed", "exit_3") and "run 3" in event["error"]
    assert runs.read_text() == "\n" * 3


@every_mix
def test_the_largest_job_that_the_release_takes_is_still_taken(lab, mix, release):
    """The release counts every field of an offer towards the limit, including those that a newer broker adds."""
    sizes_bytes = range(960, 1025)
    jobs = lab.job_file({"job_type": "t", "variables": {"v": "x" * size_bytes}} for size_bytes in sizes_bytes)

    def count_taken(versions):
        sidecar = versions.sidecar("--max-job-bytes", "1KiB")
        versions.gateway(sidecar, "--", "true")
        broker = versions.broker(sidecar, jobs)
        assert broker.wait() == 1
        outcomes = [event.get("reason", event["event"]) for event in broker.json_lines()]
        assert len(outcomes) == len(sizes_bytes) and set(outcomes) == {"completed", "too_large"}
        return outcomes.count("completed")

    assert count_taken(mix) >= count_taken(Mix(lab, release, dict.fromkeys(mix.age_by_part, "old")))


@every_mix
def test_a_cancelled_job_is_stopped(mix, gate):
    sidecar = mix.sidecar()
    mix.gateway(sidecar, *gate.command)
    broker = mix.broker(sidecar, stdin=subprocess.PIPE, bufsize=0)
    with broker.popen.stdin as jobs:
        jobs.write(b'{"job_type": "t"}\n')
        ((_, _, pid),) = gate.wait_for_starts(1)
        jobs.write(b"a bad line makes the broker cancel its jobs\n")
    assert broker.wait() == 2
    assert [event["reason"] for event in broker.json_lines()] == ["cancelled"]
    until(lambda: not Path(f"/proc/{pid}").exists())


@every_mix
def test_the_job_of_a_killed_gateway_moves_to_one_of_the_other_version(lab, mix, gate):
    sidecar = mix.sidecar()
    first = mix.gateway(sidecar, *gate.command)
    broker = mix.broker(sidecar, lab.job_file([{"job_type": "t"}]))
    gate.wait_for_starts(1)
    mix.switch("gateway")
    second = mix.gateway(sidecar, *gate.command)
    first.kill()
    _, (_, attempt, pid) = gate.wait_for_starts(2)
    second.signal(signal.SIGTERM)
    gate.open()
    assert (attempt, broker.wait(), second.wait()) == (2, 0, 0)
    assert [event["variables"] for event in broker.json_lines()] == [{"pid": pid}]
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="bye") == 1
