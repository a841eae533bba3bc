"""A private PostgreSQL, its databases, and `jobstream-postgres` processes on them."""

import contextlib
import itertools
import os
import secrets
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from support.lab import BUILD, ROOT, HttpProcess, free_port, until

JOBSTREAM_POSTGRES = BUILD / "jobstream-postgres"


class Postgres(contextlib.ExitStack):
    """A server. Without fsync, which only a crash of the machine would show, no test waits for the disk."""

    def __init__(self, **settings):
        super().__init__()
        # Under root the server has another user, who cannot enter pytest's folders.
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="jobstream-postgres-")))
        self.port, self.password = free_port(), secrets.token_hex(12)
        self.settings = {"fsync": "off", **settings}
        self._numbers = itertools.count()
        (self.folder / "password").write_text(self.password)
        self.start()
        self.callback(self.crash)

    def start(self):
        settings = [f"--{name}={value}" for name, value in self.settings.items()]
        command = [ROOT / "deploy/private-postgres.sh", self.folder, str(self.port), *settings]
        with (self.folder / "log").open("ab") as log:
            self.popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, stderr=log, start_new_session=True)
        until(self._accepts_connections, 120)

    def _accepts_connections(self):
        assert self.popen.poll() is None, self.log()
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self.url()):
            return True
        return False

    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def url(self, database="postgres", port=None):
        return f"postgresql://jobstream:{self.password}@127.0.0.1:{port or self.port}/{database}"

    def signal_all(self, number):
        """Each of the server's processes has a session of its own, so there is no group to signal."""
        if self.popen.poll() is not None:
            return
        self.popen.send_signal(number)
        for child in Path(f"/proc/{self.popen.pid}/task/{self.popen.pid}/children").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(child), number)

    def stop(self):
        """PostgreSQL's fast shutdown."""
        self._end_with(signal.SIGINT)

    def crash(self):
        """PostgreSQL's immediate shutdown: every process exits at once, and the next start replays the log."""
        self._end_with(signal.SIGQUIT)

    def _end_with(self, number):
        self.signal_all(signal.SIGCONT)
        self.popen.send_signal(number)
        self.popen.wait(120)

    def create_database(self, options=""):
        name = f"test_{next(self._numbers)}"
        Database(self, "postgres").rows(f"CREATE DATABASE {name} {options}")
        return Database(self, name)


class Database:
    """Each call has a connection of its own, so it outlives a restart of the server."""

    def __init__(self, server, name):
        self.server, self.name, self.url = server, name, server.url(name)

    def connect(self, **options):
        return psycopg.connect(self.url, client_encoding="UTF8", **options)

    def rows(self, query, parameters=None):
        with self.connect(autocommit=True) as connection:
            cursor = connection.execute(query, parameters)
            return cursor.fetchall() if cursor.description else []

    def value(self, query, parameters=None):
        [(only,)] = self.rows(query, parameters)
        return only

    def migrate(self, *flags):
        subprocess.run([JOBSTREAM_POSTGRES, "migrate", "--database", self.url, *flags], check=True, capture_output=True)
        return self

    def count(self, state):
        return self.value("SELECT count(*) FROM jobstream.jobs WHERE state = %s", [state])


class Activator(HttpProcess):
    def __init__(self, url, sidecar, flags, log_prefix, **options):
        self.http = f"127.0.0.1:{free_port()}"
        addresses = ["--database", url, "--connect", sidecar.endpoint, "--http", self.http]
        super().__init__([JOBSTREAM_POSTGRES, "run", *addresses, *flags], log_prefix, **options)

    def start(self):
        super().start()
        until(lambda: not self.running() or self.get("/healthz")[0] == 200)

    def partitions(self):
        return int(self.metric("postgres_partitions_held"))


def start_activator(lab, url, sidecar, *flags, **options):
    return lab.keep(Activator(url, sidecar, flags, lab.log_prefix(), **options))
