"""A private PostgreSQL for each trial, which starts from a copy of a prepared one."""

import contextlib
import signal
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from ..processes import ROOT, Process, Rig, free_ports, require

# The cache holds a backlog of 200,000, and the log is long enough that no checkpoint starts within a trial.
SETTINGS = {"fsync": "on", "synchronous_commit": "on", "shared_buffers": "1GB", "max_wal_size": "4GB"}
# Nothing is measured while a database is filled. Without recycling, no size leaves spare log files to its trials.
FILLING_SETTINGS = {"fsync": "off", "autovacuum": "off", "wal_recycle": "off", "shared_buffers": "1GB"}


@dataclass
class Database:
    url: str
    process: Process
    connection: psycopg.Connection[tuple[Any, ...]]

    def value(self, query: str, *parameters: object) -> Any:
        ((only,),) = self.connection.execute(query, parameters).fetchall()
        return only


def _new_folder() -> tempfile.TemporaryDirectory[str]:
    # Under root the server has another user, who cannot enter the rig's folder.
    return tempfile.TemporaryDirectory(prefix="jobstream-bench-postgres-")


@contextlib.contextmanager
def _serve(rig: Rig, folder: Path, settings: dict[str, str]) -> Iterator[Database]:
    (port,) = free_ports(1)
    flags = [f"--{name}={value}" for name, value in settings.items()]
    process = rig.spawn(ROOT / "deploy/private-postgres.sh", folder, port, *flags, keep_output=True)
    try:
        process.until("ready", lambda: "ready to accept connections" in process.log.read_text(), pause_s=0.02)
        url = f"postgresql://jobstream:{(folder / 'password').read_text().strip()}@127.0.0.1:{port}/postgres"
        with contextlib.closing(psycopg.connect(url, autocommit=True)) as connection:
            yield Database(url, process, connection)
    finally:
        # After SIGKILL its shared memory would stay behind.
        process.end(signal.SIGQUIT)


class Snapshot:
    """The files of a stopped server. They are removed when the benchmark ends."""

    def __init__(self, rig: Rig, fill: Callable[[Database], None]) -> None:
        self._folder = _new_folder()
        with _serve(rig, Path(self._folder.name), FILLING_SETTINGS) as database:
            fill(database)
            database.connection.execute("VACUUM ANALYZE")
            database.process.end(signal.SIGINT)

    @contextlib.contextmanager
    def serve_copy(self, rig: Rig) -> Iterator[Database]:
        with _new_folder() as folder:
            copied = subprocess.run(["cp", "--archive", f"{self._folder.name}/.", folder])
            require(copied.returncode == 0, f"the database could not be copied to {folder}")
            # The kernel would otherwise write the copy out during the trial.
            subprocess.run(["sync", "--file-system", folder], check=True)
            with _serve(rig, Path(folder), SETTINGS) as database:
                yield database
