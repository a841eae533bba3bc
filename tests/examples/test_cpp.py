import signal
import subprocess

from support.lab import until


def activate(lab, sidecar, job_type, *variables):
    jobs = [{"key": key, "job_type": job_type, "variables": each} for key, each in enumerate(variables)]
    return lab.jobstream("activate", "--connect", sidecar.endpoint, lab.job_file(jobs))


def events_by_key(activator):
    activator.wait()
    return sorted(activator.json_lines(), key=lambda event: event["key"])


def test_first_broker_gets_its_squares_from_first_worker(lab, example):
    sidecar = lab.sidecar()
    example("first_worker.cpp", sidecar.endpoint)
    broker = example("first_broker.cpp", sidecar.endpoint)
    assert broker.wait() == 0
    squares = sorted((event["key"], event["variables"]["square"]) for event in broker.json_lines())
    assert squares == [(n, n * n) for n in range(1, 11)]


def test_first_worker_fails_a_job_without_its_variable_and_goes_on(lab, example):
    sidecar = lab.sidecar()
    example("first_worker.cpp", sidecar.endpoint)
    bad, good = events_by_key(activate(lab, sidecar, "square", {"m": 3}, {"n": -(2**31)}))
    assert (bad["event"], bad["code"]) == ("failed", "exception")
    assert good["variables"] == {"square": 2**62}


def test_stream_broker_pushes_to_each_gateway(lab, example):
    sidecar = lab.sidecar()
    for _ in range(2):
        example("first_worker.cpp", sidecar.endpoint)
    until(lambda: len(sidecar.subscribed_gateways()) == 2)
    broker = example("stream_broker.cpp", sidecar.endpoint)
    assert broker.wait() == 0
    squares = sorted((event["key"].partition("/")[0], event["variables"]["square"]) for event in broker.json_lines())
    assert squares == [(gateway, 49) for gateway in sorted(sidecar.subscribed_gateways())]


def test_partitions_gets_a_square_for_each(lab, example):
    sidecar = lab.sidecar()
    example("first_worker.cpp", sidecar.endpoint)
    broker = example("partitions.cpp", sidecar.endpoint, 1)
    assert [event["variables"]["square"] for event in events_by_key(broker)] == [n * n for n in range(256)]
    assert (broker.wait(), broker.stderr()) == (0, "")
    assert sidecar.metric("sessions_ended_total", role="broker", reason="bye") == 256


def test_async_worker_stops_cancelled_jobs_and_serves_another_sidecar(lab, example):
    first, second = lab.sidecar(), lab.sidecar()
    worker = example("async_worker.cpp", first.endpoint, second.endpoint)
    endless = lab.jobstream("activate", "--connect", first.endpoint, stdin=subprocess.PIPE, bufsize=0)
    with endless.popen.stdin as jobs:
        jobs.write(b'{"job_type": "sleep", "variables": {"sleep_ms": 3600000}}\n' * 2)
        until(lambda: first.metric("jobs_active") == 2)
        jobs.write(b"a bad line makes the activator cancel its jobs\n")
    assert [event["reason"] for event in events_by_key(endless)] == ["cancelled"] * 2

    # Both slots were taken, so this runs only if a stop token has fired.
    assert [event["event"] for event in events_by_key(activate(lab, second, "sleep", {"sleep_ms": 1}))] == ["completed"]
    worker.wait_for_stderr(f"connected to {second.endpoint}")


def test_async_worker_finishes_its_job_on_sigterm(lab, example):
    sidecar = lab.sidecar()
    worker = example("async_worker.cpp", sidecar.endpoint)
    activator = activate(lab, sidecar, "sleep", {"sleep_ms": 1000})
    worker.wait_for_stderr("a job sleeps")
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert [event["event"] for event in events_by_key(activator)] == ["completed"]
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="bye") == 1
