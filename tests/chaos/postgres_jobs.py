"""The jobs of the PostgreSQL chaos test, and the application that enqueues them."""

import contextlib
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import psycopg
from support.lab import until

PRODUCERS = 4
JOBS_PER_TRANSACTION = 40
CONCURRENCY_KEYS = 12
MAX_ATTEMPTS, MAX_ATTEMPTS_IF_HOPELESS = 20, 2
# The backlog would hide the rows that commit out of order. Under a tenant of their own, they are at a queue's head.
BACKLOG_TENANT, LIVE_TENANT = "backlog", "live"

ENQUEUE = """
SELECT jobstream.enqueue('square', jsonb_build_object('n', n, 'sleep_ms', sleep_ms, 'failures', failures),
                         tenant => tenant, priority => priority, run_at => to_timestamp(run_at),
                         concurrency_key => concurrency_key, concurrency_limit => concurrency_limit,
                         max_attempts => max_attempts, idempotency_key => idempotency_key)
FROM ROWS FROM (jsonb_to_recordset(%s::jsonb) AS (
       n bigint, sleep_ms int, failures int, tenant text, priority int, run_at float8, concurrency_key text,
       concurrency_limit int, max_attempts int, idempotency_key text)) WITH ORDINALITY
ORDER BY ordinality
"""


@dataclass
class Job:
    n: int
    tenant: str = BACKLOG_TENANT
    sleep_ms: int = 0
    failures: int = 0
    max_attempts: int = MAX_ATTEMPTS
    priority: int = 0
    run_at: float | None = None
    concurrency_key: str | None = None
    concurrency_limit: int = 1
    idempotency_key: str | None = None

    def is_hopeless(self):
        return self.failures >= self.max_attempts


def random_job(chance, n, tenant):
    # A few jobs outlast a fault and the recovery from it.
    job = Job(n, tenant, sleep_ms=chance.randrange(500, 4000) if chance.random() < 0.002 else chance.randrange(30))
    if chance.random() < 0.1:
        job.priority = chance.randint(-3, 3)
    if chance.random() < 0.04:
        key = chance.randrange(CONCURRENCY_KEYS)
        job.concurrency_key, job.concurrency_limit = f"key-{key}", 1 + key % 2
    if chance.random() < 0.03:
        job.run_at = round(time.time() + chance.uniform(0, 3), 3)
    if chance.random() < 0.03:
        job.failures = chance.randint(1, 2)
    elif chance.random() < 0.003:
        job.failures, job.max_attempts = 1000, MAX_ATTEMPTS_IF_HOPELESS
    if tenant == LIVE_TENANT:
        # A crash can leave a producer in doubt whether it committed.
        job.idempotency_key = str(n)
    return job


class Application:
    """`jobs` has every job whose transaction has committed, by its ID."""

    def __init__(self, database, chance, enough_jobs):
        self.database, self.enough_jobs, self.jobs = database, enough_jobs, {}
        self._chance, self._numbers = random.Random(chance.random()), itertools.count()

    def _make_jobs(self, chance, count, tenant):
        return [random_job(chance, next(self._numbers), tenant) for _ in range(count)]

    def _enqueue(self, connection, jobs, open_for_s=0.0, commit=True):
        ids = [id for (id,) in connection.execute(ENQUEUE, [json.dumps([vars(job) for job in jobs])])]
        time.sleep(open_for_s)
        if commit:
            connection.commit()
            self.jobs.update(zip(ids, jobs, strict=True))
        else:
            connection.rollback()

    def add_backlog(self, count):
        with self.database.connect() as connection:
            self._enqueue(connection, self._make_jobs(self._chance, count, BACKLOG_TENANT))

    @contextlib.contextmanager
    def producing(self):
        stopping = threading.Event()
        with ThreadPoolExecutor(PRODUCERS) as pool:
            chances = [random.Random(self._chance.random()) for _ in range(PRODUCERS)]
            producers = [pool.submit(self._produce, chance, stopping) for chance in chances]
            try:
                yield
            finally:
                stopping.set()
        for producer in producers:
            producer.result()

    def _produce(self, chance, stopping):
        """Each transaction stays open for a while, so that the producers commit in another order than their IDs'."""
        while not stopping.is_set():
            # Otherwise a slow machine, on which the faults take longer, would also get more work.
            count = JOBS_PER_TRANSACTION if len(self.jobs) < self.enough_jobs else 2
            jobs = self._make_jobs(chance, count, LIVE_TENANT)
            open_for_s = chance.uniform(1, 3) if chance.random() < 0.03 else chance.uniform(0, 0.3)
            self._enqueue_through_outages(jobs, open_for_s, commit=chance.random() > 0.05)

    def _enqueue_through_outages(self, jobs, open_for_s, commit):
        def has_ended():
            with contextlib.suppress(psycopg.OperationalError), self.database.connect() as connection:
                self._enqueue(connection, jobs, open_for_s, commit)
                return True
            time.sleep(0.1)
            return False

        until(has_ended, 120)
