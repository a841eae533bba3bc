"""arq on Redis, through hiredis."""

import asyncio
from typing import Any

import msgpack
import uvloop
from arq import Worker, create_pool, func
from arq.connections import RedisSettings

from .roles import POLL_S, Flags, Tally, announce, play, wait_until_handled

TASK, QUEUE = "job", "jobs"


def _settings(flags: Flags) -> Any:
    return RedisSettings.from_dsn(f"redis://{flags.server}")


async def produce(flags: Flags) -> None:
    redis = await create_pool(_settings(flags), job_serializer=msgpack.packb, default_queue_name=QUEUE)
    variables = flags.read_variables()
    for _ in range(flags.jobs):
        await redis.enqueue_job(TASK, variables)
    jobs = await redis.zcard(QUEUE)
    wait_until_handled()
    # A job stays in the queue until it has finished.
    while await redis.exists(QUEUE):
        await asyncio.sleep(POLL_S)
    announce("done", jobs=jobs)


async def work(flags: Flags) -> None:
    tally = Tally(flags)

    async def handle(_context: object, variables: Any) -> None:
        tally.handle(variables)

    await Worker(
        [func(handle, name=TASK)],
        queue_name=QUEUE,
        redis_settings=_settings(flags),
        job_deserializer=msgpack.unpackb,
        max_jobs=flags.capacity,
        poll_delay=0.01,
        keep_result=0,
        log_results=False,
    ).async_run()


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(play(producer=produce, worker=work))
