"""A bare peer of the wire protocol that shares no code with the product."""

import itertools
import os
import time

import msgpack
import zmq

_serial = itertools.count(1)


class Peer:
    """Sends no heartbeats, so it asks for a long timeout."""

    def __init__(self, context, endpoint, **socket_options):
        self.context, self.socket_options = context, socket_options
        self.dealer = self.socket(zmq.DEALER, routing_id=f"peer-{os.getpid()}-{next(_serial)}".encode())
        self.dealer.connect(endpoint)
        self.sub, self.session, self.ended = None, None, None
        self.events, self.jobs = [], []

    def socket(self, kind, **more_options):
        made = self.context.socket(kind)
        for name, value in {"linger": 0, "rcvtimeo": 60_000, **self.socket_options, **more_options}.items():
            setattr(made, name, value)
        return made

    def close(self):
        self.dealer.close()
        if self.sub:
            self.sub.close()

    def send(self, op, worker_id=None, **fields):
        self.send_body({"op": op, "session": self.session, **fields}, worker_id)

    def send_body(self, request, worker_id=None):
        body = msgpack.packb(request)
        self.dealer.send_multipart([worker_id.encode(), body] if worker_id else [body])

    def receive(self):
        """Returns a reply, or None for an `events` message."""
        message = msgpack.unpackb(self.dealer.recv_multipart()[-1])
        if message["op"] != "events":
            return message
        self.events += message.get("events", [])
        self.ended = message.get("ended", self.ended)
        return None

    def reply(self):
        while (reply := self.receive()) is None:
            pass
        return reply

    def call(self, op, **fields):
        self.send(op, **fields)
        return self.reply()

    def ok(self, op, **fields):
        reply = self.call(op, **fields)
        assert reply["op"] == "ok", reply
        return reply

    def hello(self, role, name, **fields):
        self.welcome = self.ok("hello", **hello(role, name, **fields))
        self.session = self.welcome["session"]
        return self

    def subscribe(self):
        self.sub = self.socket(zmq.SUB, subscribe=self.welcome["topic"].encode())
        self.sub.connect(self.welcome["push"])
        self.receive_push()
        return self

    def receive_push(self):
        push = msgpack.unpackb(self.sub.recv_multipart()[1])
        self.jobs += [job for group in push.get("groups", []) for job in group["jobs"]]
        self.ended = push.get("ended", self.ended)

    def add_worker(self, job_type, capacity=32, worker_id="w1", **properties):
        properties = {"lease_ms": 600_000, **properties}
        self.ok("add_worker", worker_id=worker_id, job_type=job_type, capacity=capacity, properties=properties)
        return self

    def take_jobs(self, count):
        return _take(self.jobs, count, self.receive_push)

    def take_events(self, count):
        return _take(self.events, count, self.receive)


def _take(items, count, receive):
    deadline = time.monotonic() + 60
    while len(items) < count:
        assert time.monotonic() < deadline, f"{len(items)} of {count} came"
        receive()
    taken, items[:count] = items[:count], []
    return taken


def hello(role, name, **fields):
    return {"version": 1, "role": role, "name": name, "session_timeout_ms": 600_000, **fields}
