"""Every write is fenced by its term, and a result is confirmed only after its commit."""

import signal
import socket
import threading

import pytest
from support.lab import until
from support.postgres_site import wait_until_even
from support.proxy import Proxy

FLAGS = ("--partition-lease", "2s", "--session-timeout", "1m")
ROWS = "SELECT job::text FROM jobstream.pending_jobs job ORDER BY id"


class Dam(Proxy):
    """While it is shut, what clients send waits in it, and arrives later even if they have hung up."""

    def __init__(self, port):
        self.is_open, self.held = threading.Event(), []
        self.is_open.set()
        super().__init__(f"127.0.0.1:{port}")
        self.port = int(self.endpoint.rsplit(":", 1)[1])

    def _read_client(self, client):
        for data in self._read(client):
            if not self.is_open.is_set():
                self.held.append(data)
                self.is_open.wait()
            yield data


def report(worker, jobs):
    """A result, a failure, a last failure and a checkpoint."""
    completed, retried, dead, running = sorted(jobs, key=lambda job: job["key"])
    worker.ok("progress", jobs=[{"lease": running["lease"], "variables": {"by": "stale"}}])
    worker.complete(completed, variables={"by": "stale"})
    worker.fail(retried, dead, error="stale")


@pytest.mark.parametrize("fault", ["pause", "late packets"])
def test_a_pod_that_lost_its_partition_writes_nothing(lab, ordered_site, fault):
    site, server = ordered_site, ordered_site.database.server
    dam = lab.enter_context(Dam(server.port))
    lab.callback(dam.is_open.set)
    old = site.pod(*FLAGS, url=server.url(site.database.name, dam.port) + "?application_name=old")
    keys = site.enqueue_many(4, "'t', max_attempts => CASE n WHEN 3 THEN 1 ELSE 9 END")
    stale_worker = site.worker(old, capacity=4)
    stale_jobs = stale_worker.take_jobs(4)
    rows = site.rows(ROWS)

    old.signal(signal.SIGSTOP) if fault == "pause" else dam.is_open.clear()
    report(stale_worker, stale_jobs)
    worker = site.worker(site.pod())
    jobs = worker.take_jobs(4)
    old.signal(signal.SIGCONT)
    dam.is_open.set()
    until(lambda: old.partitions() == 0 and old.get("/readyz")[0] == 200)
    old.stop()
    until(lambda: not site.rows("SELECT 1 FROM pg_stat_activity WHERE application_name = 'old'"))

    assert site.rows(ROWS) == rows
    stale_worker.arrived()
    assert stale_worker.stored == set()
    worker.complete(*jobs, variables={"by": "holder"})
    for key in keys:
        site.wait_for(key, state="completed", attempts=1, result={"by": "holder"}, error=None)


def hold_commits(site):
    """A transaction that finishes a job does its work, and then waits in its commit until the returned one ends."""
    site.rows(
        """CREATE FUNCTION wait_for_test() RETURNS trigger LANGUAGE plpgsql AS
               'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON jobstream.finished_jobs INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION wait_for_test()"""
    )
    holder = site.transaction()
    holder.execute("SELECT pg_advisory_xact_lock(7)")
    return holder


def break_waiting_commit(site):
    until(site.blocked_sessions)
    site.rows(
        """SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity
           WHERE datname = current_database() AND wait_event = 'advisory'"""
    )


def test_a_result_is_confirmed_only_after_its_commit(site):
    holder = hold_commits(site)
    worker, key = site.worker(site.pod()), site.enqueue()
    job = worker.take()
    assert worker.complete(job, variables={"n": 1})["unconfirmed"] == [job["lease"]]
    break_waiting_commit(site)
    until(site.blocked_sessions)
    worker.arrived()
    worker.receive_push()
    assert worker.stored == set() and site.job(key).state == "pending"
    holder.rollback()
    worker.wait_for_confirmation(job)
    assert (site.job(key).result, site.job(key).attempts, worker.arrived()) == ({"n": 1}, 1, [])


def test_a_result_outlives_a_pod_that_dies_before_the_commit(site):
    holder = hold_commits(site)
    sidecars = [site.sidecar(reclaim_window="5s") for _ in range(2)]
    worker = site.web_worker(sidecars).open_all()
    old = site.pod("--partition-lease", "2s", sidecar=sidecars[0])
    wait_until_even(old)
    key = site.enqueue(variables={"n": 1})
    until(site.blocked_sessions)
    old.kill()
    old.sidecar.kill()
    break_waiting_commit(site)
    holder.rollback()
    assert site.job(key).state == "pending"
    site.pod(sidecar=sidecars[1])
    site.wait_for(key, state="completed", attempts=1, result={"n": 1})
    assert worker.starts() == [key]


class Deaf(Proxy):
    """Loses the answer to the first statement that has `word`, with its connection."""

    def __init__(self, port, word):
        self.word, self.has_lost = word, False
        super().__init__(f"127.0.0.1:{port}")
        self.port = int(self.endpoint.rsplit(":", 1)[1])

    def _read_client(self, client):
        for data in self._read(client):
            if self.word in data and not self.has_lost:
                self.has_lost = True
                client.shutdown(socket.SHUT_WR)
            yield data


def test_a_failure_counts_once_although_the_answer_to_its_commit_is_lost(lab, site):
    server = site.database.server
    proxy = lab.enter_context(Deaf(server.port, b"the first failure"))
    worker = site.worker(site.pod("--retry-delay", "10ms", url=server.url(site.database.name, proxy.port)))
    key = site.enqueue(max_attempts=2)
    worker.fail(worker.take(), error="the first failure")
    worker.finish(1)
    site.wait_for(key, state="completed", attempts=2)
    assert proxy.has_lost


class Stall(Proxy):
    """Stands for a node that dies between the packet that ends a statement with `word` and that of its COMMIT."""

    def __init__(self, port, word):
        self.word, self.has_stalled = word, False
        super().__init__(f"127.0.0.1:{port}")
        self.port = int(self.endpoint.rsplit(":", 1)[1])

    def _read_client(self, client):
        has_seen_word = False
        for data in self._read(client):
            has_seen_word |= self.word in data
            if self.has_stalled:
                continue
            if has_seen_word and b"COMMIT\0" in data:
                self.has_stalled = True
                data = data[: data.rindex(b"COMMIT\0")]
            yield data


def test_a_pod_that_freezes_inside_a_transaction_loses_its_partitions(lab, ordered_site):
    site, server = ordered_site, ordered_site.database.server
    proxy = lab.enter_context(Stall(server.port, b"the stale result"))
    old = site.pod(*FLAGS, url=server.url(site.database.name, proxy.port))
    stale_worker, key = site.worker(old), site.enqueue()
    stale_worker.complete(stale_worker.take(), variables={"by": "the stale result"})
    until(lambda: proxy.has_stalled)
    old.signal(signal.SIGSTOP)
    new = site.pod(*FLAGS)
    until(new.partitions)
    site.worker(new).finish(1)
    site.wait_for(key, state="completed", attempts=1)
