"""`activate` with input that does not end, output that is not read, and results that JSON cannot carry."""

import contextlib
import json
import subprocess
from pathlib import Path

import msgpack
import pytest
from support.lab import until


def complete_jobs(gateway, count, **result):
    gateway.ok("complete", jobs=[{"lease": job["lease"], **result} for job in gateway.take_jobs(count)])


def spooled_bytes(activator):
    for descriptor in Path(f"/proc/{activator.popen.pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            if "(deleted)" in str(descriptor.readlink()):
                return descriptor.stat().st_size
    return 0


def test_a_result_that_json_alters_is_named(lab, connect):
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 1)
    jobs = lab.job_file({"job_type": "t", "key": key} for key in ("good", "bad"))
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, jobs)
    complete_jobs(gateway, 1, variables={"file": "café"})
    report = {"lease": gateway.take_jobs(1)[0]["lease"], "variables": {"file": "cafX"}}
    body = msgpack.packb({"op": "complete", "session": gateway.session, "jobs": [report]})
    gateway.dealer.send(body.replace(b"cafX", b"caf\xe9"))
    assert activator.wait() == 0 and [line["key"] for line in activator.json_lines()] == ["good", "bad"]
    (warning,) = activator.stderr().splitlines()
    assert 'job "bad"' in warning and "UTF-8" in warning


@pytest.mark.heavy
def test_keys_that_have_ended_take_no_memory(lab, connect):
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 500)
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def peak_kib_after(numbers):
        # A job takes memory until its line is written, so only a few are open at a time.
        for first in numbers[::500]:
            keys = [f"{number:0200}" for number in range(first, first + 500)]
            activator.popen.stdin.write("".join(f'{{"job_type": "t", "key": "{key}"}}\n' for key in keys).encode())
            activator.popen.stdin.flush()
            complete_jobs(gateway, 500)
            assert [json.loads(activator.popen.stdout.readline())["key"] for _ in keys] == keys
        return activator.proc_status("VmHWM")

    earlier_peak_kib = peak_kib_after(range(40_000))
    assert peak_kib_after(range(40_000, 100_000)) - earlier_peak_kib < 6 * 1024
    assert activator.popen.communicate(timeout=60)[0] == b"" and activator.wait() == 0


@pytest.mark.heavy
def test_the_key_of_an_open_job_is_never_forgotten(lab):
    sidecar = lab.sidecar()
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, stdin=subprocess.PIPE)
    keyed, plain = b'{"job_type": "t", "key": "first"}\n', b'{"job_type": "t"}\n'
    activator.popen.communicate(keyed + plain * 33_000 + keyed, timeout=60)
    assert activator.wait() == 2 and 'line 33002: the key "first" is repeated' in activator.stderr()


@pytest.mark.heavy
def test_results_that_wait_for_their_reader_take_little_memory(lab, connect):
    """The gateway keeps no results, so it does not wait for their reader."""
    sidecar = lab.sidecar()
    gateway = connect(sidecar.endpoint).hello("gateway", "gw").subscribe().add_worker("t", 1)
    jobs, result = lab.job_file([{"job_type": "t"}] * 400), {"v": "x" * 2**18}
    activator = lab.jobstream("activate", "--connect", sidecar.endpoint, jobs, stdout=subprocess.PIPE)
    for count in range(1, 401):
        complete_jobs(gateway, 1, variables=result)
        # A result takes memory until it is in the file, and the disk may be slow. The first 8 MiB never go there.
        until(lambda sent_bytes=count * 2**18: spooled_bytes(activator) > sent_bytes - 10 * 2**20)
    assert activator.proc_status("VmHWM") < 40 * 1024
    with activator.popen.stdout as lines:
        for key, line in zip(range(1, 401), lines, strict=True):
            outcome = json.loads(line)
            assert outcome.pop("waited_ms") >= 0 and outcome.pop("ran_ms") >= 0
            assert outcome == {"event": "completed", "key": key, "variables": result}
    assert activator.wait() == 0
