"""A test's installation of `jobstream-postgres`: its jobs as a producer sees them, its pods and its workers."""

import contextlib
import json
from types import SimpleNamespace

import psycopg
import zmq
from psycopg import sql

from support.lab import free_port, until
from support.postgres import JOBSTREAM_POSTGRES, start_activator
from support.wire import Peer
from support.workers import BareWorker, WebWorker

PARTITIONS = 16


def enqueue(connection, job_type="t", **arguments):
    """A string for `variables` or `headers` is JSON already."""
    for name in arguments.keys() & {"variables", "headers"}:
        if isinstance(arguments[name], dict):
            arguments[name] = json.dumps(arguments[name])
    named = sql.SQL("").join(sql.SQL(", {} => %s").format(sql.Identifier(name)) for name in arguments)
    query = sql.SQL("SELECT jobstream.enqueue(%s{})").format(named)
    return connection.execute(query, [job_type, *arguments.values()]).fetchone()[0]


class Site(contextlib.ExitStack):
    def __init__(self, lab, database):
        super().__init__()
        self.lab, self.database, self.pods = lab, database, []
        self._connection = None
        self._context = zmq.Context()
        self.callback(self._context.destroy, linger=0)

    def connection(self):
        """The one that the queries below share, since a login costs more than most of them."""
        if self._connection is None or self._connection.closed:
            self._connection = self.enter_context(contextlib.closing(self.database.connect(autocommit=True)))
        return self._connection

    def reconnect(self):
        self._connection.close()

    def transaction(self):
        """A connection whose statements stay uncommitted until the test says otherwise."""
        return self.enter_context(contextlib.closing(self.database.connect()))

    def rows(self, query, *parameters):
        cursor = self.connection().execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else []

    def value(self, query, *parameters):
        [(only,)] = self.rows(query, *parameters)
        return only

    def enqueue(self, job_type="t", **arguments):
        return enqueue(self.connection(), job_type, **arguments)

    def enqueue_many(self, count, arguments="'t'"):
        """`arguments` is SQL, in which `n` counts from 1."""
        return [
            key for (key,) in self.rows(f"SELECT jobstream.enqueue({arguments}) FROM generate_series(1, {count}) n")
        ]

    def cancel(self, key):
        return self.value("SELECT jobstream.cancel(%s)", key)

    def retry(self, key):
        return self.value("SELECT jobstream.retry(%s)", key)

    def job(self, key):
        """Its row in the view, or None."""
        cursor = self.connection().cursor(row_factory=psycopg.rows.dict_row)
        rows = cursor.execute("SELECT * FROM jobstream.jobs WHERE id = %s", [key]).fetchall()
        assert len(rows) <= 1, rows
        return SimpleNamespace(**rows[0]) if rows else None

    def wait_for(self, key, **columns):
        def matching_row():
            job = self.job(key)
            return job if job and all(getattr(job, name) == value for name, value in columns.items()) else None

        try:
            return until(matching_row)
        except AssertionError as error:
            raise AssertionError(f"not {columns}: {str(self.job(key))[:2000]}") from error

    def count(self, state):
        return self.value("SELECT count(*) FROM jobstream.jobs WHERE state = %s", state)

    def wait_for_count(self, state, count):
        until(lambda: self.count(state) >= count, 60)
        assert self.count(state) == count

    def blocked_sessions(self):
        query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        return self.value(query)

    def terms(self):
        return dict(self.rows("SELECT number, term FROM jobstream.partitions"))

    def sidecar(self, *flags, reclaim_window="100ms"):
        """A bare worker answers no roll call, so each lasts for the whole window."""
        return self.lab.sidecar("--reclaim-window", reclaim_window, *flags)

    def start_pod(self, *flags, sidecar=None, url=None, **options):
        sidecar = sidecar or self.sidecar()
        url = self.database.url if url is None else url
        pod = start_activator(self.lab, url, sidecar, *flags, **options)
        pod.sidecar = sidecar
        self.pods.append(pod)
        return pod

    def pod(self, *flags, **options):
        """Returns once it is ready."""
        pod = self.start_pod(*flags, **options)
        until(lambda: not pod.running() or pod.get("/readyz")[0] == 200)
        assert pod.running(), pod.stderr()
        return pod

    def command(self, name, *words, **options):
        """Runs `jobstream-postgres` to its end. For `run`, the sidecar's address is one that nothing listens on."""
        connect = ["--connect", f"tcp://127.0.0.1:{free_port()}"] if name == "run" else []
        return self.lab.run(name, *connect, *words, program=JOBSTREAM_POSTGRES, **options)

    def steer(self, pod, *words):
        command = self.lab.run(*words, "--connect", pod.sidecar.endpoint, "--timeout", "30s")
        assert command.code == 0, command.stderr()

    def is_offered(self, pod, key):
        with contextlib.closing(Peer(self._context, pod.sidecar.endpoint)) as operator:
            jobs = operator.hello("operator", "test").ok("find_job", key=key)["jobs"]
            operator.ok("bye")
        return bool(jobs)

    def worker(self, pod, job_type="t", capacity=32, **properties):
        worker = BareWorker(self._context, pod.sidecar.endpoint).add_worker(job_type, capacity, **properties)
        self.callback(worker.close)
        return worker.subscribe()

    def web_worker(self, sidecars, *flags):
        worker = self.enter_context(WebWorker(self.lab, sidecars, flags))
        until(lambda: all(worker.name in each.subscribed_gateways() for each in sidecars))
        return worker

    def pass_a_job_through(self, pod):
        """By its end, a job that was committed earlier and is free to start has had its chance."""
        worker = self.worker(pod, "passing")
        key = self.enqueue("passing")
        worker.finish(1)
        self.wait_for(key, state="completed")
        worker.ok("bye")


def wait_until_even(*pods, partitions=PARTITIONS):
    def is_even():
        held = [pod.partitions() for pod in pods]
        return sum(held) == partitions and max(held) - min(held) <= 1

    until(is_even, 60)


def controls_of(pod):
    return {(each["kind"], each["name"]): each for each in pod.sidecar.status().get("controls", [])}
