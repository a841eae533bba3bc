"""A broker that has 1 to COUNT squared, on the bare protocol. Usage: broker.py tcp://127.0.0.1:5570 COUNT"""

import json
import sys
import time
import uuid

import msgpack
import zmq
from common import Map, decode, reconnect_until_done

NAME = f"python-{uuid.uuid4().hex}"  # new for each run, since under one name a key stands for one input for good
BATCH_JOBS = 100  # a batch must stay under the sidecar's max_message_bytes
MAX_OFFERED_JOBS = 1_000
FINAL_REASONS = ("attempts_exhausted", "too_large", "cancelled")  # an operator may cancel any job


def receive(socket: "zmq.Socket[bytes]") -> Map:
    message = decode(socket.recv_multipart()[-1])
    if message.get("code") in ("unknown_session", "draining", "limit_exceeded") or "ended" in message:
        raise ConnectionError(message.get("ended") or message["message"])
    if message["op"] == "error":
        sys.exit(f"refused: {message['message']}")
    return message


def to_json(event: Map) -> str:
    try:
        return json.dumps(event, default=repr, allow_nan=False)
    except (TypeError, ValueError):  # JSON has no NaN, and no bytes as keys
        return json.dumps({**event, "variables": repr(event["variables"])})


def offer_all(socket: "zmq.Socket[bytes]", unfinished: dict[int, Map]) -> None:
    """Lives as long as one session does. With one request at a time, a lost reply is a timeout."""
    socket.send(msgpack.packb({"op": "hello", "version": 1, "role": "broker", "name": NAME}))
    welcome = receive(socket)
    heartbeat_s, timeout_s = welcome["heartbeat_ms"] / 1000, welcome["session_timeout_ms"] / 1000
    unsent, seq, answered = list(unfinished), 0, True
    asked_at = heard_at = paused_until = time.monotonic()
    while unfinished:
        now = time.monotonic()
        if now - heard_at > timeout_s or (not answered and now - asked_at > timeout_s):
            raise ConnectionError("the sidecar is silent")
        has_room = now >= paused_until and len(unfinished) - len(unsent) < MAX_OFFERED_JOBS
        if answered and ((unsent and has_room) or now - asked_at >= heartbeat_s):
            jobs = [unfinished[key] for key in unsent[:BATCH_JOBS]] if has_room else []
            request = {"op": "offer", "jobs": jobs} if jobs else {"op": "heartbeat"}
            socket.send(msgpack.packb({**request, "session": welcome["session"]}))
            for job in jobs:
                job["again"] = True  # by its next offer, it may be running or done
            unsent, answered, asked_at = unsent[len(jobs) :], False, now
        if not socket.poll(50):
            continue
        message = receive(socket)
        answered = answered or message["op"] == "ok"
        if message["op"] != "events" or message["epoch"] != welcome["epoch"]:
            continue
        if message["seq"] != (seq := seq + 1):
            raise ConnectionError("events were lost")
        heard_at = time.monotonic()
        for event in message.get("events", []):
            if event["event"] == "returned" and event["reason"] not in FINAL_REASONS:
                unsent.append(event["key"])
                paused_until = heard_at + 0.1
            elif event["event"] in ("completed", "failed", "returned"):
                print(to_json(event), flush=True)  # a durable broker stores it here
                del unfinished[event["key"]]
    socket.send(msgpack.packb({"op": "bye", "session": welcome["session"]}))
    socket.poll(welcome["heartbeat_ms"])


def main(endpoint: str, count: int) -> None:
    unfinished: dict[int, Map] = {
        n: {"key": n, "job_type": "square", "variables": {"n": n}} for n in range(1, count + 1)
    }

    def run_session() -> None:
        with zmq.Context.instance().socket(zmq.DEALER) as socket:
            socket.routing_id = uuid.uuid4().hex.encode()
            socket.linger, socket.rcvtimeo, socket.ipv6 = 0, 2_000, "[" in endpoint
            socket.connect(endpoint)
            offer_all(socket, unfinished)

    reconnect_until_done(endpoint, run_session)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
