"""A gateway that squares numbers, on the bare protocol. Usage: gateway.py tcp://127.0.0.1:5570"""

import random
import re
import sys
import time
import uuid
from typing import Any

import msgpack
import zmq

Map = dict[str, Any]
NAME = f"python-{uuid.uuid4().hex}"
PROPERTIES = {"lease_ms": 60_000, "reclaim_ms": 2_000}


def run(job: Map) -> tuple[str, Map]:
    """Returns a command and its item. Nothing heartbeats meanwhile, so it must beat the session timeout."""
    try:
        result = {"square": job["variables"]["n"] ** 2}
        msgpack.packb(result)  # a result that cannot be sent fails the job, not the gateway
        return "complete", {"variables": result}
    except Exception as error:
        return "fail", {"error": repr(error)}


def serve(context: "zmq.Context[Any]", endpoint: str, unreported: list[tuple[Map, str, Map]]) -> None:
    """Lives as long as one session does. With one request at a time, a lost reply is a timeout."""
    with context.socket(zmq.REQ) as commands, context.socket(zmq.SUB) as pushes:
        commands.routing_id = uuid.uuid4().hex.encode()  # also the worker ID
        commands.rcvtimeo = 2_000
        commands.connect(endpoint)
        welcome: Map = {}

        def call(op: str, **fields: Any) -> Map:
            commands.send(msgpack.packb({"op": op, "session": welcome.get("session"), **fields}))
            reply: Map = msgpack.unpackb(commands.recv())
            if reply.get("code") in ("unknown_session", "unknown_namespace", "limit_exceeded"):
                raise ConnectionError(reply["message"])
            if reply["op"] == "error":
                sys.exit(f"{op} was refused: {reply['message']}")
            return reply

        welcome = call("hello", version=1, role="gateway", name=NAME)
        commands.rcvtimeo = welcome["session_timeout_ms"]
        call("add_worker", job_type="square", properties=PROPERTIES, capacity=8)
        while unreported:
            claim, op, item = unreported.pop()  # one try: if that fails too, the job runs again
            if (lease := call("reclaim", jobs=[claim])["leases"][0]) is not None:
                call(op, jobs=[{"lease": lease, **item}])

        dialled_host = endpoint.removeprefix("tcp://").rpartition(":")[0]
        pushes.connect(re.sub(r"(?<=//)(0\.0\.0\.0|\[::\])", dialled_host, welcome["push"]))
        pushes.subscribe(welcome["topic"])
        seq, heard_at = 0, time.monotonic()
        while time.monotonic() - heard_at < welcome["session_timeout_ms"] / 1000:
            push: Map = {}
            if pushes.poll(welcome["heartbeat_ms"]):
                push = msgpack.unpackb(pushes.recv_multipart()[1], strict_map_key=False)
                if push["seq"] != (seq := seq + 1) or "ended" in push:
                    raise ConnectionError(push.get("ended", "a push was lost"))
            if not push.get("groups"):
                call("heartbeat")
            # `revoked` needs no code: each job is reported all the same, which frees its slot.
            for group in push.get("groups", []):
                for job in group["jobs"]:
                    op, item = run(job)
                    claim = {
                        "broker": group["broker"],
                        "key": job["key"],
                        "concurrency_key": job.get("concurrency_key"),
                    }
                    unreported.append((claim, op, item))
                    call(op, jobs=[{"lease": job["lease"], **item}])
                    unreported.pop()
            heard_at = time.monotonic() if push else heard_at
        raise ConnectionError("the push socket is silent")


def main(endpoint: str) -> None:
    context = zmq.Context()
    context.linger, context.ipv6 = 0, "[" in endpoint
    unreported: list[tuple[Map, str, Map]] = []
    pause_s = 0.0
    while True:
        started_at = time.monotonic()
        try:
            serve(context, endpoint, unreported)
        except (ConnectionError, zmq.Again) as doubt:
            print(f"opening a new session with {endpoint}: {doubt}", file=sys.stderr)
        pause_s = 0.0 if time.monotonic() - started_at > 5 else pause_s
        time.sleep(pause_s * random.uniform(0.5, 1))
        pause_s = min(2 * pause_s + 0.05, 2)


if __name__ == "__main__":
    main(sys.argv[1])
