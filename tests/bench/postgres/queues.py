"""What differs between the three queues: how each is installed, filled, worked and checked."""

import functools
import json
import subprocess
import sys
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ..processes import PATIENCE_S, ROOT, Process, Rig, free_ports, require
from ..python_trials import spawn_python
from ..servers import Sidecar, get, start_sidecar, wait_for_port
from .server import Database

SOURCES = Path(__file__).parent


@functools.cache
def built_peer(name: str) -> Path:
    """Returns the folder that it was built in."""
    built = subprocess.run([SOURCES / "build-peer.sh", name], stdout=sys.stderr)
    require(built.returncode == 0, f"{name} could not be built")
    return ROOT / "build-bench" / name


@dataclass
class Queue(ABC):
    rig: Rig
    database: Database
    # Each job's, as JSON.
    variables: str
    # The flags that tune it.
    settings: tuple[object, ...] = ()

    # Queues of one name share their tables.
    NAME = ""
    # The SQL that enqueues the job whose variables are its parameter.
    ENQUEUE = ""
    # The IDs of the jobs whose result is not committed yet.
    UNFINISHED = ""
    # How many finished rows are kept, of the jobs that completed in one attempt.
    KEPT = "SELECT 0"

    @abstractmethod
    def migrate(self) -> None: ...

    @abstractmethod
    def start_worker(self, jobs: int, *flags: object) -> Process:
        """It reports `handled` once that many handlers have started."""

    def fill(self, jobs: int) -> None:
        self.database.value(f"SELECT count({self.ENQUEUE}) FROM generate_series(1, %s)", self.variables, jobs)

    def produce(self, pauses_ms: list[float]) -> list[int]:
        """Enqueues a job after each pause, in a transaction of its own. Returns the time just before each COMMIT."""
        connection, commits_ns = self.database.connection, []
        for pause_ms in pauses_ms:
            time.sleep(pause_ms / 1000)
            connection.execute("BEGIN")
            connection.execute(f"SELECT {self.ENQUEUE}", [self.variables])
            commits_ns.append(time.monotonic_ns())
            connection.commit()
        return commits_ns

    def is_empty(self) -> bool:
        # The newest jobs finish last, so until the end this reads only a few entries of the primary key.
        return self.database.value(f"SELECT ({self.UNFINISHED} ORDER BY id DESC LIMIT 1)") is None


class Jobstream(Queue):
    NAME = "jobstream"
    ENQUEUE = "jobstream.enqueue('job-0', %s::jsonb)"
    UNFINISHED = "SELECT id FROM jobstream.pending_jobs"
    KEPT = "SELECT count(*) FROM jobstream.jobs WHERE state = 'completed' AND attempts = 1"

    def _spawn(self, command: str, *flags: object) -> Process:
        program = self.rig.jobstream.with_name("jobstream-postgres")
        return self.rig.spawn(program, command, "--database", self.database.url, *flags, keep_output=True)

    def migrate(self) -> None:
        self._spawn("migrate").wait_for_success()

    def multiply(self, jobs: int, times: int) -> None:
        """Appends copies of the first rows, which takes a fraction of the time that `enqueue` would."""
        same = "partition, max_attempts, priority, concurrency_limit, size_bytes, job_type, tenant, headers, variables"
        for _ in range(times - 1):
            self.database.connection.execute(
                f"INSERT INTO jobstream.pending_jobs (id, run_at, {same}) "
                f"SELECT nextval('jobstream.job_ids'), clock_timestamp(), {same} "
                "FROM jobstream.pending_jobs WHERE id <= %s",
                [jobs],
            )

    def start_pod(self) -> Sidecar:
        sidecar, (port,) = start_sidecar(self.rig), free_ports(1)
        addresses = ["--connect", f"tcp://{sidecar.listen}", "--http", f"127.0.0.1:{port}"]
        activator = self._spawn("run", *addresses, *self.settings)
        wait_for_port(activator, port)
        partitions = self.database.value("SELECT partitions FROM jobstream.settings")
        held = f"\njobstream_postgres_partitions_held {partitions}\n"
        activator.until("it holds every partition", lambda: held in get(port, "/metrics"), pause_s=0.02)
        return sidecar

    def start_worker(self, jobs: int, *flags: object) -> Process:
        return self.start_pod().client("counter", "--jobs", jobs, *flags)


class JobstreamWithPython(Jobstream):
    def start_worker(self, jobs: int, *flags: object) -> Process:
        # Only the peers' Python producers read the file of variables.
        own_flags = ["--jobs", jobs, "--variables", "/dev/null", *flags]
        return spawn_python(self.rig, "jobstream", "worker", [*self.start_pod().client_flags, *own_flags])


class Peer(Queue):
    """A queue whose workers lock their jobs' rows, and which frees a lock only when it is old enough."""

    # The table of jobs, its column for the time of the lock, and the condition for a job in its first attempt.
    TABLE = LOCKED_AT = IN_FIRST_ATTEMPT = ""

    @abstractmethod
    def spawn(self, role: str, *flags: object) -> Process: ...

    @abstractmethod
    def start_holder(self, jobs: int) -> Process:
        """A worker that starts this many jobs, and finishes none."""

    def migrate(self) -> None:
        self.spawn("migrate").expect("done")

    def start_worker(self, jobs: int, *flags: object) -> Process:
        return self.spawn("worker", "--jobs", jobs, *flags)


class GraphileWorker(Peer):
    NAME = "graphile-worker"
    TABLE, LOCKED_AT = "graphile_worker._private_jobs", "locked_at"
    IN_FIRST_ATTEMPT = "attempts = 1 AND locked_at IS NOT NULL"
    ENQUEUE = "graphile_worker.add_job('job-0', %s::json)"
    UNFINISHED = f"SELECT id FROM {TABLE}"

    def spawn(self, role: str, *flags: object) -> Process:
        folder = built_peer(self.NAME)
        # The second is its own switch for the log line of each completed job.
        node = ["env", "NODE_ENV=production", "NO_LOG_SUCCESS=1", folder / "node", folder / "main.js"]
        return self.rig.spawn(*node, role, "--database", self.database.url, *self.settings, *flags)

    def fill(self, jobs: int) -> None:
        job = "ROW('job-0', %s::json, NULL, NULL, NULL, NULL, NULL, NULL)::graphile_worker.job_spec"
        added = f"graphile_worker.add_jobs(ARRAY(SELECT {job} FROM generate_series(1, %s)))"
        self.database.value(f"SELECT count(*) FROM {added}", self.variables, jobs)

    def start_holder(self, jobs: int) -> Process:
        return self.start_worker(jobs, "--hold", "--settings", json.dumps({"concurrentJobs": jobs}))


class River(Peer):
    NAME = "river"
    TABLE, LOCKED_AT = "river_job", "attempted_at"
    IN_FIRST_ATTEMPT = "attempt = 1 AND state = 'running'"
    UNFINISHED = "SELECT id FROM river_job WHERE state <> 'completed'"
    KEPT = "SELECT count(*) FROM river_job WHERE state = 'completed' AND attempt = 1"

    def spawn(self, role: str, *flags: object) -> Process:
        program = built_peer(self.NAME) / "river"
        return self.rig.spawn(program, role, "--database", self.database.url, *self.settings, *flags)

    def fill(self, jobs: int) -> None:
        self.spawn("filler", "--jobs", jobs, "--variables", self.variables).expect("done")

    def produce(self, pauses_ms: list[float]) -> list[int]:
        producer = self.spawn("producer", "--variables", self.variables, "--pauses-ms", json.dumps(pauses_ms))
        return list(producer.expect("done", PATIENCE_S + sum(pauses_ms) / 1000)["commits_ns"])

    def start_holder(self, jobs: int) -> Process:
        return self.start_worker(jobs, "--hold", "--max-workers", jobs)


QUEUES: dict[str, type[Queue]] = {
    "jobstream": Jobstream,
    "jobstream-python": JobstreamWithPython,
    "graphile-worker": GraphileWorker,
    "river": River,
}
