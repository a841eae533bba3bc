"""The experiments. Each starts fresh processes, checks its counts and returns what it measured."""

import signal
import time
from collections.abc import Callable
from dataclasses import dataclass

from .processes import PATIENCE_S, BenchError, Event, Process, Rig, require
from .servers import Server, Sidecar, start_peer, start_sidecar

# Room for the jobs that are running, or on their way to or from the queue, while a backlog is served.
JOBS_IN_TRANSIT = 32_768
HELD_JOBS = 32
DEFAULT_CAPACITY = 32
FLEET_PROCESSES = 10

Sample = dict[str, float]


@dataclass(frozen=True)
class Sizes:
    seconds: float
    types: int = 10_000
    waiting_jobs: int = 1_000_000
    priorities: int = 1000
    # Concurrency keys, or tenants.
    customers: int = 100_000
    # A fleet has its full number of gateways divided by this.
    fleet_divisor: int = 1
    kills: int = 40
    moves: int = 20
    long_job_ms: int = 2000
    # Rows in PostgreSQL.
    stored_jobs: int = 200_000
    # The deep backlog is this many times the usual one.
    depth: int = 50
    lone_jobs: int = 200
    # Each run has its own, which all its trials share.
    seed: int = 0


@dataclass(frozen=True)
class Work:
    """What a trial's processes are asked to do. Each default is the plain case's."""

    system: str = "jobstream"
    shape: str = "value"
    producer: tuple[object, ...] = ()
    worker: tuple[object, ...] = ()
    curve: bool = False
    sidecars: int = 1
    # In the trials that have a fleet.
    gateways: int = 0
    # The web service, in the trials that have one.
    service: str = ""
    # Whether a queue on PostgreSQL leaves a finished job's row there.
    keeps_rows: bool = True
    # Trials that only give context get a shorter window.
    window_share: float = 1.0


def start_producer(server: Server, workers: list[Process], work: Work, sizes: Sizes, *flags: object) -> Process:
    window_ms = round(1000 * sizes.seconds * work.window_share)
    watched = [word for process in (server.process, *workers) for word in ("--watch", process.pid)]
    window = ["--warm-up-ms", window_ms // 5, "--window-ms", window_ms]
    return server.client("producer", "--shape", work.shape, *window, *watched, *work.producer, *flags)


def _collect(server: Server, producer: Process, workers: list[Process], work: Work, sizes: Sizes) -> Sample:
    result = producer.expect("done", PATIENCE_S + 2 * sizes.seconds)
    tallies = [worker.stop() for worker in workers]
    _check_counts(result, tallies, whole_payloads="--fetch" not in work.worker)
    cpu_ns, jobs = result["cpu_ns_by_pid"], result["window_jobs"]
    sample = {
        "jobs": result["jobs"],
        "window_jobs": jobs,
        "payload_bytes": result["payload_bytes"],
        "jobs_per_s": result["jobs_per_s"],
        "server_cpu_us": cpu_ns[str(server.process.pid)] / jobs / 1000,
        "producer_cpu_us": result["own_cpu_ns"] / jobs / 1000,
        "all_cpu_us": (result["own_cpu_ns"] + sum(cpu_ns.values())) / jobs / 1000,
    }
    if "--timed" in work.worker:
        (tally,) = tallies
        require("timed_jobs" in tally, "no job was timed")
        sample |= {"timed_jobs": tally["timed_jobs"], "p50_us": tally["p50_ns"] / 1e3, "p99_us": tally["p99_ns"] / 1e3}
    return sample


def _check_counts(result: Event, tallies: list[Event], whole_payloads: bool) -> None:
    handled = sum(tally["jobs"] for tally in tallies)
    require(handled == result["jobs"], f"{result['jobs']} jobs finished, but the workers handled {handled}")
    sent, received = handled * result["payload_bytes"], sum(tally["payload_bytes"] for tally in tallies)
    expected = received == sent if whole_payloads else 0 < received < sent
    require(expected, f"{sent} bytes of variables were offered, and the workers saw {received}")


def _start_worker(server: Server, work: Work) -> Process:
    worker = server.client("worker", *work.worker)
    worker.expect("ready")
    if isinstance(server, Sidecar):
        server.wait_for_gateways(1)
    return worker


def _run_load(server: Server, workers: list[Process], work: Work, sizes: Sizes, *flags: object) -> Sample:
    return _collect(server, start_producer(server, workers, work, sizes, *flags), workers, work, sizes)


def _start_server(rig: Rig, work: Work) -> Server:
    return start_sidecar(rig, curve=work.curve) if work.system == "jobstream" else start_peer(rig, work.system)


def flow(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """One producer, one server and one worker, of any system."""
    server = _start_server(rig, work)
    return [_run_load(server, [_start_worker(server, work)], work, sizes)]


def tapped(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """The plain case while `jobstream tap` writes a line for each job to a file."""
    sidecar = start_sidecar(rig)
    tap = rig.spawn(rig.jobstream, "tap", "--push", sidecar.push, "--no-variables", keep_output=True)
    tap.until("listening", lambda: "listening" in tap.log.read_text())
    sample = _run_load(sidecar, [_start_worker(sidecar, work)], work, sizes)
    tap.until("it has printed a job", lambda: b"job_type=" in tap.log.read_bytes())
    return [sample]


def many_workers(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """Ten gateways, each with a worker for every type, so no two share a stream. Jobs take the types in turn."""
    gateways = 10
    sidecar = start_sidecar(rig)
    sidecar.wait_for_metric("workers", 0)
    before_bytes = sidecar.process.resident_bytes()
    workers = [sidecar.client("worker", "--types", sizes.types, "--capacity", 32) for _ in range(gateways)]
    sidecar.wait_for_metric("workers", gateways * sizes.types)
    worker_bytes = (sidecar.process.resident_bytes() - before_bytes) / (gateways * sizes.types)
    return [_run_load(sidecar, workers, work, sizes, "--types", sizes.types) | {"worker_bytes": worker_bytes}]


def scraped(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """A trickle of timed jobs, while /status and /metrics are read without a pause from a sidecar with many workers."""
    sidecar = start_sidecar(rig)
    workers = [sidecar.client("worker", "--types", sizes.types, "--timed") for _ in range(10)]
    sidecar.wait_for_metric("workers", 10 * sizes.types)
    sidecar.wait_for_gateways(len(workers))
    producer = start_producer(sidecar, workers, work, sizes, "--timed", "--jobs-per-s", 1000)
    producer.expect("measuring")
    scrapes, deadline_s = 0, time.monotonic() + sizes.seconds
    while scrapes < 2 or time.monotonic() < deadline_s:
        require(len(sidecar.get(("/status", "/metrics")[scrapes % 2])) > sizes.types, "a scrape came back short")
        scrapes += 1
    result, tallies = producer.expect("done"), [worker.stop() for worker in workers]
    _check_counts(result, tallies, whole_payloads=True)
    longest_ms = max(tally.get("longest_ns", 0) for tally in tallies) / 1e6
    return [{"jobs": result["jobs"], "scrapes": scrapes, "longest_ms": longest_ms}]


def _start_fleet(server: Server, work: Work, sizes: Sizes) -> list[Process]:
    """Gateways with one worker of the default capacity each, or as many of a peer's connections."""
    each = work.gateways // sizes.fleet_divisor // FLEET_PROCESSES
    flags = ["--gateways", each, "--capacity", DEFAULT_CAPACITY, *work.worker]
    workers = [server.client("worker", *flags) for _ in range(FLEET_PROCESSES)]
    for worker in workers:
        worker.expect("ready")
    if isinstance(server, Sidecar):
        server.wait_for_metric("workers", each * FLEET_PROCESSES)
        server.wait_for_gateways(each * FLEET_PROCESSES)
    return workers


def fleet(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    server = _start_server(rig, work)
    return [_run_load(server, _start_fleet(server, work, sizes), work, sizes, "--gateways", work.gateways)]


def backlog(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """The queue fills before the worker starts, and each finished job is replaced, so all jobs wait their turn."""
    sidecar = start_sidecar(rig, "--job-memory", "2GiB")
    worker = sidecar.client("worker", "--paused")
    worker.expect("paused")
    sidecar.wait_for_metric("jobs_waiting", 0)
    before_bytes = sidecar.process.resident_bytes()
    jobs = sizes.waiting_jobs + JOBS_IN_TRANSIT
    producer = start_producer(sidecar, [worker], work, sizes, "--in-flight", jobs)
    sidecar.wait_for_metric("jobs_waiting", jobs)
    job_bytes = (sidecar.process.resident_bytes() - before_bytes) / jobs
    worker.signal(signal.SIGUSR1)
    producer.expect("measuring")
    waiting_jobs = sidecar.metric("jobs_waiting")
    sample = _collect(sidecar, producer, [worker], work, sizes)
    return [sample | {"waiting_job_bytes": job_bytes - sample["payload_bytes"], "waiting_in_window": waiting_jobs}]


def _drain(rig: Rig, work: Work, sizes: Sizes, group_by: str, groups: int) -> list[Sample]:
    """The whole backlog is offered, and only then worked off. The drainer stops at a job that comes out of turn."""
    sidecar = start_sidecar(rig, "--job-memory", "2GiB")
    jobs, grouping = sizes.waiting_jobs, ["--group-by", group_by, "--groups", groups]
    # The order is checked to within the capacity, so a small backlog needs a small one.
    drainer = sidecar.client("drainer", *grouping, "--capacity", min(4096, jobs // 50))
    drainer.expect("paused")
    watched = ["--watch", sidecar.process.pid, "--watch", drainer.pid]
    filler = sidecar.client("filler", *grouping, "--jobs", jobs, "--seed", sizes.seed, "--shape", work.shape, *watched)
    filler.expect("offered")
    sidecar.wait_for_metric("jobs_waiting", jobs)
    drainer.signal(signal.SIGUSR1)
    drainer.expect("ready")
    try:
        sample = _collect(sidecar, filler, [drainer], work, sizes)
    except BenchError:
        if not drainer.running():
            raise drainer.error("gave up") from None
        raise
    # The broker's client would offer such a job again, and no outcome would show it.
    require(sidecar.metric("jobs_returned_total") == 0, "the sidecar returned jobs")
    return [sample]


def drain_plain(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _drain(rig, work, sizes, "priority", 1)


def drain_priorities(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _drain(rig, work, sizes, "priority", sizes.priorities)


def drain_keys(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _drain(rig, work, sizes, "key", sizes.customers)


def drain_ten_tenants(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _drain(rig, work, sizes, "tenant", 10)


def drain_tenants(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _drain(rig, work, sizes, "tenant", sizes.customers)


def failover(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """One sample a kill: from just before SIGKILL until an idle gateway's handler has the last of the victim's jobs."""
    # The same jobs go from each victim to the next.
    sidecar = start_sidecar(rig, "--max-attempts", sizes.kills + 5)
    producer = sidecar.client("producer", "--shape", work.shape, "--jobs", HELD_JOBS)
    victim = sidecar.client("holder", "--capacity", HELD_JOBS, *work.worker)
    victim.expect("full")
    samples: list[Sample] = []
    for _ in range(sizes.kills):
        heir = sidecar.client("holder", "--capacity", HELD_JOBS, *work.worker)
        sidecar.wait_for_gateways(2)
        killed_ns = time.monotonic_ns()
        victim.signal(signal.SIGKILL)
        failover_ns = heir.expect("full")["time_ns"] - killed_ns
        require(failover_ns > 0, "the jobs moved before the kill")
        samples.append({"jobs": HELD_JOBS, "failover_ms": failover_ns / 1e6})
        victim.kill()
        victim = heir
    victim.signal(signal.SIGTERM)
    producer.expect("done")
    return samples


def _start_sleepers(sidecars: list[Sidecar], gateways: int) -> tuple[Process, list[str]]:
    """Gateways with four slots each that serve every sidecar. Also returns the flags that name all but the first."""
    others = [word for sidecar in sidecars[1:] for word in ("--also", sidecar.listen)]
    sleeper = sidecars[0].client("sleeper", *others, "--gateways", gateways, "--capacity", 4, "--timed")
    for sidecar in sidecars:
        sidecar.wait_for_gateways(gateways)
    return sleeper, others


def _check_started_once(result: Event, tally: Event) -> None:
    require(tally["jobs"] == result["jobs"], f"{result['jobs']} jobs were started {tally['jobs']} times")


def bursts(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """Bursts of short and long jobs, from partitions that are spread over the sidecars, for eight shared gateways."""
    sidecars = [start_sidecar(rig) for _ in range(work.sidecars)]
    sleeper, others = _start_sleepers(sidecars, 8)
    load = ["--seed", sizes.seed, "--long-job-ms", sizes.long_job_ms, "--window-ms", round(6000 * sizes.seconds)]
    result = sidecars[0].client("burster", *others, *load).expect("done", PATIENCE_S + 12 * sizes.seconds)
    tally = sleeper.stop()
    _check_started_once(result, tally)
    return [{"jobs": result["jobs"], "p50_ms": tally["p50_ns"] / 1e6, "p99_ms": tally["p99_ns"] / 1e6}]


def moves(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """One sample a move of a busy partition between two sidecars, whose old leader lives on."""
    # One sidecar is past its start-up window. The other is within it, as after a deploy, and needs the first's roster.
    window_s = 0.5
    settled = start_sidecar(rig, "--reclaim-window", f"{window_s}s")
    time.sleep(window_s)
    sleeper, others = _start_sleepers([settled, start_sidecar(rig)], 20)
    mover = settled.client("mover", *others, "--moves", sizes.moves)
    waits_ns = [mover.expect("moved")["waited_ns"] for _ in range(sizes.moves)]
    result = mover.expect("done")
    _check_started_once(result, sleeper.stop())
    return [{"jobs": result["jobs"], "move_ms": wait_ns / 1e6} for wait_ns in waits_ns]


def _idle(rig: Rig, sizes: Sizes, start_workers: Callable[[Sidecar], list[Process]]) -> list[Sample]:
    """A broker and gateways that only send heartbeats. One job afterwards shows that they were connected."""
    sidecar = start_sidecar(rig)
    producer = sidecar.client("producer", "--paused", "--jobs", 1)
    producer.expect("paused")
    workers = start_workers(sidecar)
    sidecar.process.until("a broker is connected", lambda: bool(sidecar.status()["brokers"]))
    ended_sessions = sidecar.metric("sessions_ended_total")
    first_ns, first_cpu_ns = time.monotonic_ns(), sidecar.process.cpu_ns()
    time.sleep(2 * sizes.seconds)
    cpu_percent = 100 * (sidecar.process.cpu_ns() - first_cpu_ns) / (time.monotonic_ns() - first_ns)
    resident_mib = sidecar.process.resident_bytes() / 2**20
    require(sidecar.metric("sessions_ended_total") == ended_sessions, "an idle peer lost its session")
    producer.signal(signal.SIGUSR1)
    result = producer.expect("done")
    _check_counts(result, [worker.stop() for worker in workers], whole_payloads=True)
    return [{"jobs": result["jobs"], "cpu_percent": cpu_percent, "resident_mib": resident_mib}]


def idle(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _idle(rig, sizes, lambda sidecar: [_start_worker(sidecar, work)])


def idle_fleet(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _idle(rig, sizes, lambda sidecar: _start_fleet(sidecar, work, sizes))
