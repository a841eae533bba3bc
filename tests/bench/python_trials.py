"""One Python process works off a backlog, on jobstream or a peer."""

import signal
import time

from .payload import read_payload
from .processes import ROOT, Process, Rig, require
from .servers import start_peer, start_sidecar
from .trials import Sample, Sizes, Work
from .virtualenvs import python_for

# Each system works off about this many jobs in a second, so that all are measured for about as long.
JOBS_PER_S = {"jobstream": 200_000, "jetstream": 100_000, "celery": 1500, "arq": 2000}
PEER_SERVERS = {"jetstream": "jetstream", "celery": "redis", "arq": "redis"}


def spawn_python(rig: Rig, system: str, role: str, flags: list[object]) -> Process:
    path = f"PYTHONPATH={ROOT / 'tests'}:{rig.jobstream.parent / 'python'}"
    return rig.spawn("env", path, python_for(system), "-m", f"bench.python.on_{system}", role, *flags)


def python_worker(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """The backlog is in before the worker starts. Time counts from the first handler to the last acknowledgement."""
    jobs = max(2, round(JOBS_PER_S[work.system] * sizes.seconds * work.window_share))
    payload, variables_file = read_payload(rig, work.shape).msgpack, rig.folder / "variables"
    variables_file.write_bytes(payload)
    flags: list[object] = ["--jobs", jobs, "--variables", variables_file, *work.worker]
    if work.system == "jobstream":
        sidecar = start_sidecar(rig, "--job-memory", "2GiB")
        flags += sidecar.client_flags
        producer = sidecar.client("producer", "--shape", work.shape, "--jobs", jobs, "--in-flight", jobs)
        sidecar.wait_for_metric("jobs_waiting", jobs)
    else:
        flags += start_peer(rig, PEER_SERVERS[work.system]).client_flags
        producer = spawn_python(rig, work.system, "producer", flags)
        producer.expect("offered")

    tally = spawn_python(rig, work.system, "worker", flags).expect("handled")
    # A peer's producer now asks its server for the acknowledgements. Ours ignores this, as it is told each outcome.
    producer.signal(signal.SIGUSR1)
    result = producer.expect("done")
    window_ns = time.monotonic_ns() - tally["first_ns"]
    require(result["jobs"] == jobs, f"{jobs} jobs were offered, and the server counted {result['jobs']}")
    require(tally["payload_bytes"] == len(payload), "the worker saw other variables than were offered")
    return [{"jobs": jobs, "jobs_per_s": 1e9 * jobs / window_ns, "worker_cpu_us": tally["cpu_ns"] / jobs / 1000}]
