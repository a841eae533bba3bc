"""A gateway that squares numbers, on the bare protocol. Usage: gateway.py tcp://127.0.0.1:5570"""

import os
import re
import sys
import time
import uuid
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import msgpack
import zmq
from common import Map, Undecodable, decode, reconnect_until_done

NAME = f"python-{uuid.uuid4().hex}"
CAPACITY = 8
PROPERTIES = {"lease_ms": 600_000, "reclaim_ms": 2_000}

threads = ThreadPoolExecutor(CAPACITY)  # jobs run here, so that the main thread is free to heartbeat
finished_reader, finished_writer = os.pipe()  # a job that finishes wakes the main thread
unreported: dict[Future[tuple[str, Map]], Map] = {}  # the jobs, by their outcomes; they outlive sessions


def run(job: Map) -> tuple[str, Map]:
    """Returns a command and its item."""
    if refusals := [value for value in job.values() if isinstance(value, Undecodable)]:
        return "fail", {"error": refusals[0], "code": "undecodable"}
    try:
        time.sleep(job["variables"].get("sleep_ms", 0) / 1000)  # stands for real work
        result = {"square": job["variables"]["n"] ** 2}
        msgpack.packb(result)  # a result that cannot be sent fails the job, not the gateway
        return "complete", {"variables": result}
    except Exception as error:
        return "fail", {"error": repr(error)}


def serve(context: "zmq.Context[Any]", endpoint: str) -> None:
    """Lives as long as one session does. With one request at a time, a lost reply is a timeout."""
    with context.socket(zmq.REQ) as commands, context.socket(zmq.SUB) as pushes:
        commands.routing_id = uuid.uuid4().hex.encode()  # also the worker ID
        commands.rcvtimeo = 2_000
        commands.connect(endpoint)
        welcome: Map = {}

        def call(op: str, **fields: Any) -> Map:
            commands.send(msgpack.packb({"op": op, "session": welcome.get("session"), **fields}))
            reply = decode(commands.recv())
            if reply.get("code") in ("unknown_session", "unknown_namespace", "limit_exceeded"):
                raise ConnectionError(reply["message"])
            if reply["op"] == "error":
                sys.exit(f"{op} was refused: {reply['message']}")
            return reply

        welcome = call("hello", version=1, role="gateway", name=NAME)
        commands.rcvtimeo = welcome["session_timeout_ms"]
        call("add_worker", job_type="square", properties=PROPERTIES, capacity=CAPACITY)
        for job in unreported.values():
            claim = {name: job.get(name) for name in ("broker", "key", "run", "concurrency_key")}
            job["lease"] = call("reclaim", jobs=[claim])["leases"][0]  # None if the job is no longer ours

        dialled_host = endpoint.removeprefix("tcp://").rpartition(":")[0]
        pushes.connect(re.sub(r"(?<=//)(0\.0\.0\.0|\[::\])", dialled_host, welcome["push"]))
        pushes.subscribe(welcome["topic"])
        seq, heard_at = 0, time.monotonic()
        while time.monotonic() - heard_at < welcome["session_timeout_ms"] / 1000:
            readable = zmq.select([pushes, finished_reader], [], [], welcome["heartbeat_ms"] / 1000)[0]
            if finished_reader in readable:
                os.read(finished_reader, 4096)
            if pushes in readable:
                push, heard_at = decode(pushes.recv_multipart()[1]), time.monotonic()
                if push["seq"] != (seq := seq + 1) or "ended" in push:
                    raise ConnectionError(push.get("ended", "a push was lost"))
                # `revoked` needs no code: each job is reported all the same, which frees its slot.
                for group in push.get("groups", []):
                    for job in group["jobs"]:
                        outcome = threads.submit(run, job)
                        outcome.add_done_callback(lambda _: os.write(finished_writer, b"."))
                        unreported[outcome] = {"broker": group["broker"], **job}
            for outcome in [each for each in unreported if each.done()]:
                op, item = outcome.result()
                if (lease := unreported[outcome]["lease"]) is not None:
                    call(op, jobs=[{"lease": lease, **item}])
                del unreported[outcome]
            call("heartbeat")
        raise ConnectionError("the push socket is silent")


def main(endpoint: str) -> None:
    context = zmq.Context()
    context.linger, context.ipv6 = 0, "[" in endpoint
    reconnect_until_done(endpoint, lambda: serve(context, endpoint))


if __name__ == "__main__":
    main(sys.argv[1])
