"""The experiments on PostgreSQL. Each has a server of its own, checks its counts and returns what it measured."""

import contextlib
import json
import random
import signal
import statistics
import time
from collections.abc import Iterator

from ..payload import read_payload
from ..processes import PATIENCE_S, Event, Process, Rig, require
from ..trials import Sample, Sizes, Work
from .queues import QUEUES, Jobstream, Peer, Queue
from .server import Database, Snapshot

# A peer's killed worker leaves this many jobs, whose locks are then aged by one minute, two minutes, and so on.
AGED_JOBS = 300

_snapshots: dict[tuple[str, str, int], Snapshot] = {}


@contextlib.contextmanager
def _queue_with(jobs: int, rig: Rig, work: Work, times: int = 1) -> Iterator[Queue]:
    """Each backlog is made once, and every trial gets a copy."""
    kind, variables = QUEUES[work.system], read_payload(rig, work.shape).json.decode()

    def fill(database: Database) -> None:
        queue = kind(rig, database, variables)
        queue.migrate()
        if jobs > 0:
            queue.fill(jobs)
        if times > 1:
            assert isinstance(queue, Jobstream)
            queue.multiply(jobs, times)
        pending = database.value(f"SELECT count(*) FROM ({queue.UNFINISHED}) AS unfinished")
        require(pending == jobs * times, f"{jobs * times} jobs were enqueued, and {pending} are pending")

    key = (kind.NAME, work.shape, jobs * times)
    if key not in _snapshots:
        _snapshots[key] = Snapshot(rig, fill)
    with _snapshots[key].serve_copy(rig) as database:
        yield kind(rig, database, variables, work.worker)


def _wait_for_handlers(queue: Queue, worker: Process) -> Event:
    tally = worker.expect("handled", 5 * PATIENCE_S)
    require(tally["fields"] == len(json.loads(queue.variables)), "the worker saw other variables than were enqueued")
    return tally


def backlog(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """Time counts from the first handler until the last result is committed."""
    jobs = sizes.stored_jobs
    with _queue_with(jobs, rig, work) as queue:
        worker = queue.start_worker(jobs)
        first_ns = _wait_for_handlers(queue, worker)["first_ns"]
        # A query sees the database as of its start, so the time that the last one takes does not count.
        asked_ns = worker.until("every result is committed", queue.is_empty, pause_s=0.005)
        kept = queue.database.value(queue.KEPT)
    require(kept == (jobs if work.keeps_rows else 0), f"{jobs} jobs were handled, and {kept} completed rows are left")
    return [{"jobs": jobs, "jobs_per_s": 1e9 * jobs / (asked_ns - first_ns)}]


def _first_jobs(depth: int, rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """Time counts from the first handler until as many results are committed as the usual backlog has."""
    with _queue_with(sizes.stored_jobs, rig, work, depth) as queue:
        worker, counts = queue.start_worker(sizes.stored_jobs), []

        def enough() -> bool:
            counts.append(queue.database.value("SELECT count(*) FROM jobstream.finished_jobs"))
            return bool(counts[-1] >= sizes.stored_jobs)

        first_ns = _wait_for_handlers(queue, worker)["first_ns"]
        asked_ns = worker.until("enough results are committed", enough, pause_s=0.005)
        require(queue.database.value(queue.KEPT) >= counts[-1], "not every job completed in one attempt")
    return [{"jobs": counts[-1], "jobs_per_s": 1e9 * counts[-1] / (asked_ns - first_ns)}]


def shallow_backlog(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _first_jobs(1, rig, work, sizes)


def deep_backlog(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _first_jobs(sizes.depth, rig, work, sizes)


def latency(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """From just before a lone job's COMMIT is sent until its handler starts."""
    # A quick series first opens the connections, caches the plans and lets Node compile its code.
    warm_up_ms = [1.0] * (4 * sizes.lone_jobs)
    # Random pauses cannot fall into step with anyone's polling.
    draw = random.Random(sizes.seed)
    pauses_ms = [*warm_up_ms, 500.0, *(draw.uniform(10, 30) for _ in range(sizes.lone_jobs - 1))]
    with _queue_with(0, rig, work) as queue:
        worker = queue.start_worker(len(pauses_ms), "--timed")
        worker.expect("ready")
        commits_ns = queue.produce(pauses_ms)
        starts_ns = sorted(_wait_for_handlers(queue, worker)["starts_ns"])
        worker.until("every result is committed", queue.is_empty)
    waits_ms = [(start - commit) / 1e6 for commit, start in zip(commits_ns, starts_ns, strict=True)]
    require(min(waits_ms) > 0, "a handler started before its job was committed")
    waits_ms = waits_ms[len(warm_up_ms) :]
    p99_ms = statistics.quantiles(waits_ms, n=100, method="inclusive")[-1]
    return [{"jobs": len(waits_ms), "p50_ms": statistics.median(waits_ms), "p99_ms": p99_ms}]


def _recovery(running_s: float, rig: Rig, work: Work) -> list[Sample]:
    """From just before SIGKILL until an idle worker's handler has the job, which had run for this long."""
    with _queue_with(0, rig, work) as queue:
        assert isinstance(queue, Jobstream)
        sidecar = queue.start_pod()
        victim = sidecar.client("holder", "--capacity", 1)
        sidecar.wait_for_gateways(1)
        queue.fill(1)
        started_ns = victim.expect("full")["time_ns"]
        heir = sidecar.client("holder", "--capacity", 1)
        sidecar.wait_for_gateways(2)
        time.sleep(max(0, running_s - (time.monotonic_ns() - started_ns) / 1e9))
        killed_ns = time.monotonic_ns()
        victim.signal(signal.SIGKILL)
        recovery_ns = heir.expect("full")["time_ns"] - killed_ns
        require(recovery_ns > 0, "the job moved before the kill")
        heir.signal(signal.SIGTERM)
        sidecar.process.until("the job's result is committed", queue.is_empty)
    return [{"jobs": 1, "recovery_seconds": recovery_ns / 1e9}]


def short_job_recovery(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    return _recovery(sizes.long_job_ms / 2000, rig, work)


def long_job_recovery(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """At full size the job has run for longer than the longest hold."""
    return _recovery(6 * sizes.long_job_ms / 1000, rig, work)


def aged_lock_recovery(rig: Rig, work: Work, _sizes: Sizes) -> list[Sample]:
    """The age of the youngest lock that a new worker frees, when it has run the job. The hours are not waited out."""
    with _queue_with(AGED_JOBS, rig, work) as queue:
        assert isinstance(queue, Peer)
        database, victim = queue.database, queue.start_holder(AGED_JOBS)
        _wait_for_handlers(queue, victim)
        victim.kill()
        aged_s = time.monotonic()
        database.connection.execute(f"UPDATE {queue.TABLE} SET {queue.LOCKED_AT} = now() - id * interval '1 minute'")
        locked_ids = f"SELECT ARRAY(SELECT id FROM {queue.TABLE} WHERE {queue.IN_FIRST_ATTEMPT} ORDER BY id)"

        def freed_jobs_have_run() -> bool:
            locked = database.value(locked_ids)
            return len(locked) < AGED_JOBS and database.value(f"SELECT ARRAY({queue.UNFINISHED} ORDER BY id)") == locked

        # graphile-worker first looks for old locks at a random time within a minute.
        heir = queue.start_worker(AGED_JOBS)
        heir.until("it has run the jobs that it freed", freed_jobs_have_run, pause_s=0.1, seconds=3 * PATIENCE_S)
        waited_s, locked = time.monotonic() - aged_s, database.value(locked_ids)
    require(locked == list(range(1, len(locked) + 1)) and len(locked) > 0, "the locks were not freed by their age")
    return [{"jobs": AGED_JOBS - len(locked), "recovery_seconds": 60 * (len(locked) + 1) + waited_s}]
