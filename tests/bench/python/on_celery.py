"""Celery on Redis, through hiredis. It has no `async` tasks, so the handler is a plain function."""

import time
from typing import Any

from celery import Celery
from redis import Redis

from .roles import POLL_S, Flags, Tally, announce, play, wait_until_handled

TASK, QUEUE = "job", "jobs"
# Where Celery keeps the jobs that a worker has fetched and not acknowledged.
UNACKNOWLEDGED = "unacked"


def _new_app(flags: Flags) -> Any:
    app = Celery(broker=f"redis://{flags.server}")
    app.conf.update(
        accept_content=["msgpack"],
        task_acks_late=True,
        task_default_queue=QUEUE,
        task_ignore_result=True,
        task_serializer="msgpack",
        worker_concurrency=1,
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        # Threads, gevent and a child process are all slower for a task that never waits.
        worker_pool="solo",
        worker_prefetch_multiplier=flags.capacity,
        worker_redirect_stdouts=False,
    )
    return app


def produce(flags: Flags) -> None:
    app, redis, variables = _new_app(flags), Redis.from_url(f"redis://{flags.server}"), flags.read_variables()
    for _ in range(flags.jobs):
        app.send_task(TASK, (variables,), ignore_result=True)
    jobs = redis.llen(QUEUE)
    wait_until_handled()
    while redis.exists(QUEUE, UNACKNOWLEDGED):
        time.sleep(POLL_S)
    announce("done", jobs=jobs)


def work(flags: Flags) -> None:
    app, tally = _new_app(flags), Tally(flags)

    def handle(variables: Any) -> None:
        tally.handle(variables)

    app.task(handle, name=TASK)
    app.worker_main(["--quiet", "worker", "--without-gossip", "--without-heartbeat", "--without-mingle"])


if __name__ == "__main__":
    play(producer=produce, worker=work)
