"""Values that are valid on the wire, but that Python cannot decode."""

import asyncio

import jobstream
import msgpack
import pytest
import zmq
from support.wire import Peer

UNDECODABLE = {
    "invalid UTF-8": b"\xa2\xff\xfe",
    "an array as a key": b"\x81\x91\x01\x02",
    "a map as a key": b"\x81\x80\x02",
    "a timestamp of one byte": b"\xd4\xff\x00",
    "too many nanoseconds": b"\xd7\xff" + b"\xff" * 8,
}
PLACEHOLDER = "the value goes here"


@pytest.fixture
def peer(sidecar):
    with zmq.Context() as context:
        made = Peer(context, sidecar.endpoint)
        yield made
        made.close()


def send_with(peer, value, op, **fields):
    body = msgpack.packb({"op": op, "session": peer.session, **fields})
    peer.dealer.send(body.replace(msgpack.packb(PLACEHOLDER), value))
    assert peer.reply()["op"] == "ok"


@pytest.mark.parametrize("field", ["variables", "headers", "checkpoint"])
async def test_such_a_value_fails_its_own_job_and_no_other(gateway, peer, field):
    @gateway.worker("t")
    async def handler(job):
        return None

    peer.hello("broker", "b")
    values = [b"\x81\x01\x02", *UNDECODABLE.values(), b"\x91" * 60 + b"\xd4\x05\x00"]
    for key, value in enumerate(values):
        send_with(peer, value, "offer", jobs=[{"key": key, "job_type": "t", field: {"v": PLACEHOLDER}}])
    async with gateway:
        events = sorted(await asyncio.to_thread(peer.take_events, len(values)), key=lambda event: event["key"])
    assert [event.get("code") for event in events] == [None, *["undecodable"] * len(UNDECODABLE), None]
    assert all(f"cannot decode the job's {field}" in event["error"] for event in events[1:-1])


@pytest.mark.parametrize("case", UNDECODABLE)
async def test_such_a_value_affects_only_its_own_outcome(sidecar, peer, case):
    peer.hello("gateway", "g").add_worker("t").subscribe()
    progress = []
    async with jobstream.Broker(sidecar.endpoint, on_progress=lambda *update: progress.append(update)) as broker:
        offered = [await broker.offer("t", key=key) for key in range(3)]
        bad, failing, good = ({"lease": job["lease"]} for job in await asyncio.to_thread(peer.take_jobs, 3))
        variables, fine = {"variables": {"v": PLACEHOLDER}}, {"variables": {"v": {1: 2}}}
        send_with(peer, UNDECODABLE[case], "progress", jobs=[failing | variables, good | fine])
        send_with(peer, UNDECODABLE[case], "fail", jobs=[failing | variables | {"error": "e", "code": "own"}])
        send_with(peer, UNDECODABLE[case], "complete", jobs=[bad | variables, good | fine])
        outcomes = await asyncio.gather(*offered)
    assert [(outcome.kind, outcome.code, outcome.variables) for outcome in outcomes] == [
        ("failed", "undecodable_result", {}),
        ("failed", "own", {}),
        ("completed", "", {"v": {1: 2}}),
    ]
    assert progress == [(2, {"v": {1: 2}})]
