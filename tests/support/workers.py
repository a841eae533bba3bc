"""Workers whose jobs end when and how a test says."""

import itertools
import select
import threading
import time

import msgpack

from support.lab import free_port, until
from support.service import Service
from support.wire import Peer

_serial = itertools.count(1)


class BareWorker(Peer):
    """A gateway of one sidecar, which reclaims nothing. Each job has its group's fields too."""

    def __init__(self, context, endpoint):
        super().__init__(context, endpoint)
        self.revoked, self.stored = set(), set()
        self.hello("gateway", f"bare-{next(_serial)}", features=["confirmations", "steering"])

    def receive_push(self):
        push = msgpack.unpackb(self.sub.recv_multipart()[1])
        for group in push.get("groups", []):
            self.jobs += [{**group, **job} for job in group.pop("jobs")]
        self.revoked.update(push.get("revoked", []))
        self.stored.update(push.get("stored", []))

    def arrived(self):
        """The jobs that have come and were not taken."""
        while self.sub.poll(0):
            self.receive_push()
        return self.jobs

    def take(self):
        return self.take_jobs(1)[0]

    def complete(self, *jobs, **fields):
        return self.ok("complete", jobs=[{"lease": job["lease"], **fields} for job in jobs])

    def fail(self, *jobs, error="it broke", **fields):
        return self.ok("fail", jobs=[{"lease": job["lease"], "error": error, **fields} for job in jobs])

    def finish(self, count):
        """Completes that many jobs as they come, and returns them."""
        finished = []
        while len(finished) < count:
            jobs = self.take_jobs(max(1, min(len(self.arrived()), count - len(finished))))
            self.complete(*jobs)
            finished += jobs
        return finished

    def wait_for_revocation(self, job):
        self._wait_for(job, self.revoked)

    def wait_for_confirmation(self, job):
        self._wait_for(job, self.stored)

    def _wait_for(self, job, leases):
        deadline = time.monotonic() + 30
        while job["lease"] not in leases:
            assert time.monotonic() < deadline, f"no word of job {job['key']}"
            self.receive_push()


class WebWorker(Service):
    """`jobstream work` for the type "t" at several sidecars. A job runs until the test opens its key, or all keys."""

    def __init__(self, lab, sidecars, flags):
        self.name, self.abandoned = f"web-{next(_serial)}", []
        self._open_keys, self._all_open = set(), threading.Event()
        super().__init__(free_port(), self._answer)
        connects = [f"--connect={each.endpoint}" for each in sidecars]
        self.gateway = lab.jobstream("work", *connects, "--name", self.name, "--type", "t", "--url", self.url, *flags)

    def _answer(self, request):
        key = int(request.key)
        while key not in self._open_keys and not self._all_open.is_set():
            if select.select([request.request], [], [], 0)[0]:
                self.abandoned.append(key)
                return request.hang_up()
            self._all_open.wait(0.05)
        return request.reply(body=request.body)

    def starts(self):
        return [int(request.key) for request in self.requests]

    def wait_for_starts(self, count):
        until(lambda: len(self.requests) >= count, 60)
        return self.starts()

    def open(self, *keys):
        self._open_keys.update(keys)

    def open_all(self):
        self._all_open.set()
        return self
