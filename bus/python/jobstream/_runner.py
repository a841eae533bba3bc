"""One run of a gateway: it registers the workers, and turns the client's events into jobs."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator

from . import _native, _optional, _reports
from ._client import Client, Event, Notice
from ._executor import Executor
from ._job import Handler, Job
from ._log import logger
from ._native import JOB
from ._values import unpack
from ._worker import Slots, Worker, is_async

# How long the handlers that a close has revoked get to clean up.
_CLEAN_UP_S = 3


class Runner:
    def __init__(self, connection: _native.Connection, on_notice: Callable[[Notice], object] | None) -> None:
        self._tracing = _optional.tracing()
        self.client = Client(_native.gateway, (connection,), self._on_events, on_notice)
        self.is_closing = False
        self._executor = Executor(self.client, self._traced)
        # By a worker's number: its job type, its handler, and whether that is async.
        self._handlers: dict[int, tuple[str, Handler, bool]] = {}
        self._sharers: dict[Slots, list[Worker]] = {}

    def add_worker(self, worker: Worker) -> None:
        options, sharers = worker.options, self._sharers.get(worker.slots, [])
        options.capacity, options.paused = worker.slots.capacity, worker.slots.capacity == 0
        options.shares_capacity_with = sharers[0].options.id if sharers else _native.Bytes()
        handler, on_loop = worker.handler, is_async(worker.handler)
        # First, since this may be another thread than the one that gets the worker's jobs.
        self._handlers[options.user_data] = (worker.job_type, self._traced(handler, on_loop), on_loop)
        try:
            self.client.call(_native.gateway_add_worker, options)
        except BaseException:
            del self._handlers[options.user_data]
            raise
        self._sharers.setdefault(worker.slots, []).append(worker)

    def remove_worker(self, worker: Worker) -> None:
        self.client.call(_native.gateway_remove_worker, worker.options.id)
        del self._handlers[worker.options.user_data]
        self._sharers[worker.slots].remove(worker)
        if not self._sharers[worker.slots]:
            del self._sharers[worker.slots]

    def close(self, grace_ms: int) -> None:
        self.is_closing = True
        self.client.call_if_open(_native.gateway_close, grace_ms)

    async def finish(self) -> None:
        """Waits for the end of a close, and frees the client. If it is cancelled, it leaves at once."""
        try:
            await self.client.ended.wait()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._executor.wait_until_idle(), _CLEAN_UP_S)
            for job in list(self._executor.jobs.values()):
                logger.warning("the handler of job %r of type %r goes on after its revocation", job.key, job.job_type)
        finally:
            self.free()

    def free(self) -> None:
        if self.client.is_open:
            self._executor.close()
            self.client.free()

    def _traced(self, handler: Handler, on_loop: bool) -> Handler:
        traced: Handler = self._tracing.traced(handler, on_loop) if self._tracing else handler
        return traced

    def _on_events(self, events: Iterator[Event]) -> None:
        """Every job passes through here, so it makes as few calls and copies as it can."""
        client, executor, jobs, handlers = self.client, self._executor, self._executor.jobs, self._handlers
        for_loop: list[Job] = []
        tenant, broker, last_tenant_at, last_broker_at = "", "", 0, 0
        for event in events:
            # fmt: off
            (kind, job_id, worker, attempt, priority, number, text_at, text_size, _, _, tenant_at, tenant_size,
             broker_at, broker_size, headers_at, headers_size, variables_at, variables_size,
             checkpoint_at, checkpoint_size, _, _, _, _, _, _) = event
            # fmt: on
            if kind != JOB:
                self._on_other_event(event)
                continue
            # Jobs that were pushed together point to the same names.
            if tenant_at != last_tenant_at or broker_at != last_broker_at:
                tenant, broker = _native.text_at(tenant_at, tenant_size), _native.text_at(broker_at, broker_size)
                last_tenant_at, last_broker_at = tenant_at, broker_at
            job = jobs[job_id] = Job()
            job._id = job_id
            job._client = client
            job._revoked = False
            job._task = job._headers = job._checkpoint = None
            job.key = _native.text_at(text_at, text_size) if text_size else number
            job.tenant = tenant
            job.broker = broker
            job.attempt = attempt
            job.priority = priority
            try:
                job.job_type, job._handler, on_loop = handlers[worker]
                job.variables = unpack("the job's variables", variables_at, variables_size)
                if headers_size > 1:  # An empty map is one byte.
                    job._headers = unpack("the job's headers", headers_at, headers_size)
                if checkpoint_size > 1:
                    job._checkpoint = unpack("the job's checkpoint", checkpoint_at, checkpoint_size)
            except KeyError:  # The worker was removed while this event waited.
                executor.report(_reports.release(job))
            except ValueError as error:
                executor.report(_reports.failure(job, "undecodable", str(error)))
            else:
                if on_loop:
                    for_loop.append(job)
                else:
                    executor.start_on_thread(job)
        if for_loop:
            executor.start_on_loop(for_loop)

    def _on_other_event(self, event: Event) -> None:
        if event[0] == _native.REVOKED:
            if job := self._executor.jobs.get(event[1]):
                job._revoke()
            return
        self.client.on_other_event(event)
        if event[0] == _native.ENDED:
            self._executor.revoke_all()
            # A gateway that has given up could be given another sidecar, but this run is over.
            self.close(0)
