"""What the clients do at a sidecar's limits, and with results that it cannot take."""

import signal

from support.lab import until


def test_a_refused_worker_registers_once_there_is_room(lab, connect):
    sidecar = lab.sidecar("--max-workers", 1)
    first = connect(sidecar.endpoint).hello("gateway", "first").add_worker("other")
    gateway = lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", "--", "true")
    until(lambda: sidecar.metric("commands_total", code="limit_exceeded") >= 3)
    first.ok("bye")
    assert lab.run("activate", "--connect", sidecar.endpoint, lab.job_file([{"job_type": "t"}])).code == 0
    assert gateway.stop().stderr().count("--max-workers") == 1


def test_a_job_that_the_library_finds_too_large_is_counted(lab):
    sidecar = lab.sidecar("--max-job-bytes", "1KiB")
    jobs = lab.job_file([{"job_type": "t", "variables": {"v": "x" * 2000}}] * 3)
    broker = lab.run("activate", "--connect", sidecar.endpoint, jobs)
    assert [line["reason"] for line in broker.json_lines()] == ["too_large"] * 3
    assert sidecar.metric("jobs_returned_total", reason="too_large") == 3


def test_a_gateway_names_the_results_that_wait_and_those_that_it_gives_up(lab, gate, connect):
    sidecar = lab.sidecar()
    gateway = lab.jobstream("work", "--connect", sidecar.endpoint, "--type", "t", "--grace", "1s", *gate.command)
    connect(sidecar.endpoint).hello("broker", "b").ok("offer", jobs=[{"key": "order-7", "job_type": "t"}])
    gate.wait_for_starts(1)
    sidecar.kill()
    gate.open()
    results = f'for {sidecar.endpoint} to take the result of 1 job: "order-7"'
    assert "gave up" not in gateway.wait_for_stderr(f"waiting {results}")
    gateway.signal(signal.SIGTERM)
    assert gateway.wait() == 1
    assert gateway.stderr().count(f"gave up waiting {results}") == 1
