"""nats-py on a JetStream work queue in memory."""

import asyncio
from typing import Any

import msgpack
import nats
import uvloop
from nats.js.api import AckPolicy, ConsumerConfig, RetentionPolicy, StorageType

from .roles import POLL_S, Flags, Tally, announce, play, wait_until_handled

# Short names, since each message or acknowledgement carries them.
STREAM, SUBJECT, CONSUMER = "J", "j", "w"


async def produce(flags: Flags) -> None:
    connection = await nats.connect(flags.server)
    jetstream = connection.jetstream()
    await jetstream.add_stream(
        name=STREAM, subjects=[SUBJECT], retention=RetentionPolicy.WORK_QUEUE, storage=StorageType.MEMORY
    )
    payload = flags.variables.read_bytes()
    for _ in range(flags.jobs):
        await connection.publish(SUBJECT, payload)
    while (await jetstream.stream_info(STREAM)).state.messages < flags.jobs:
        await asyncio.sleep(POLL_S)
    wait_until_handled()
    while (consumer := await jetstream.consumer_info(STREAM, CONSUMER)).num_ack_pending or consumer.num_pending:
        await asyncio.sleep(POLL_S)
    announce("done", jobs=consumer.delivered.consumer_seq)


async def work(flags: Flags) -> None:
    tally = Tally(flags)

    async def handle(message: Any) -> None:
        tally.handle(msgpack.unpackb(message.data))
        # This only adds to the connection's buffer, and waits for no answer.
        await message.ack()

    # A push consumer, because `fetch` costs three times the CPU for each message, whatever the batch.
    jetstream = (await nats.connect(flags.server)).jetstream()
    config = ConsumerConfig(ack_policy=AckPolicy.EXPLICIT, max_ack_pending=flags.capacity)
    await jetstream.subscribe(SUBJECT, durable=CONSUMER, cb=handle, manual_ack=True, config=config)
    await asyncio.Future()


if __name__ == "__main__":
    uvloop.install()
    asyncio.run(play(producer=produce, worker=work))
