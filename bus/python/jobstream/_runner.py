"""One run of a gateway: it gives each job to its handler, and reports each exactly once."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from typing import NoReturn

from . import _native, _optional, _reports
from ._client import Client, Event, Notice
from ._job import Job
from ._log import logger
from ._native import memory
from ._reports import Report
from ._threads import Threads
from ._values import unpack
from ._worker import Handler, Slots, Worker, is_async

# How long the handlers that a close has revoked get to clean up.
_CLEAN_UP_S = 3


class Runner:
    def __init__(self, connection: _native.Connection, on_notice: Callable[[Notice], object] | None) -> None:
        self._tracing = _optional.tracing()
        self.client = Client(_native.gateway, (connection,), self._on_events, on_notice)
        self.is_closing = False
        self._loop = self.client.loop
        self._threads = Threads()
        # By a worker's number: its job type, its handler, and whether that is async.
        self._handlers: dict[int, tuple[str, Handler, bool]] = {}
        self._sharers: dict[Slots, list[Worker]] = {}
        self._running: dict[int, Job] = {}
        self._all_ended: asyncio.Event | None = None
        # What the next _end_turn() has to check and to send.
        self._new_tasks: list[Job] = []
        self._reports: list[Report] = []
        self._is_turn_ending = False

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
            self._all_ended = asyncio.Event()
            if self._running:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._all_ended.wait(), _CLEAN_UP_S)
            for job in list(self._running.values()):
                logger.warning("the handler of job %r of type %r goes on after its revocation", job.key, job.job_type)
        finally:
            self.free()

    def free(self) -> None:
        if not self.client.is_open:
            return
        self._revoke_all()
        self._end_turn()
        self._threads.close()
        self.client.free()

    def _traced(self, handler: Handler, on_loop: bool) -> Handler:
        traced: Handler = self._tracing.traced(handler, on_loop) if self._tracing else handler
        return traced

    def _on_events(self, events: Iterator[Event]) -> None:
        for event in events:
            kind = event[0]
            if kind == _native.JOB:
                self._start(event)
            elif kind == _native.REVOKED:
                if job := self._running.get(event[1]):
                    job._revoke()
            else:
                self.client.on_other_event(event)
                if kind == _native.ENDED:
                    self._revoke_all()
        # Behind the first steps of the new tasks, so that the results of the quick ones leave in the same turn.
        self._is_turn_ending = True
        self._loop.call_soon(self._end_turn)

    def _start(self, event: Event) -> None:
        # fmt: off
        (_, job_id, worker, attempt, priority, number, text_at, text_size, _, _, tenant_at, tenant_size,
         broker_at, broker_size, headers_at, headers_size, variables_at, variables_size,
         checkpoint_at, checkpoint_size, _, _, _, _, _, _) = event
        # fmt: on
        job = self._running[job_id] = Job()
        job._id, job._client, job._revoked, job._task = job_id, self.client, False, None
        job.key = _native.text_at(text_at, text_size) if text_size else number
        job.attempt, job.priority = attempt, priority
        job._tenant = memory[tenant_at : tenant_at + tenant_size]
        job._broker = memory[broker_at : broker_at + broker_size]
        try:
            job.job_type, handler, on_loop = self._handlers[worker]
        except KeyError:  # The worker was removed while this event waited.
            return self._report(_reports.release(job))
        try:
            job.variables = unpack("the job's variables", variables_at, variables_size)
            job.headers = unpack("the job's headers", headers_at, headers_size)
            job.checkpoint = unpack("the job's checkpoint", checkpoint_at, checkpoint_size)
        except ValueError as error:
            return self._report(_reports.failure(job, "undecodable", str(error)))
        if on_loop:
            job._task = self._loop.create_task(self._run_async(job, handler))
            self._new_tasks.append(job)
        else:
            self._start_thread(job, handler)

    async def _run_async(self, job: Job, handler: Handler) -> None:
        try:
            result = await handler(job)
        except BaseException as error:
            is_cancelled = isinstance(error, asyncio.CancelledError)
            if self.client.is_forked:
                return None if is_cancelled else _exit_child(error)
            if isinstance(error, KeyboardInterrupt) and _ctrl_c_raises():
                self._report(_reports.release(job))
                raise
            is_stopped = job._revoked and (is_cancelled or isinstance(error, GeneratorExit))
            self._report(_reports.release(job) if is_stopped else _reports.of_exception(job, error))
        else:
            if self.client.is_forked:
                _exit_child(None)
            self._report(_reports.of_result(job, result))

    def _report(self, report: Report) -> None:
        self._reports.append(report)
        if not self._is_turn_ending and self.client.is_open:
            self._is_turn_ending = True
            self._loop.call_soon(self._end_turn)

    def _end_turn(self) -> None:
        self._is_turn_ending = False
        reports, self._reports = self._reports, []
        new_tasks, self._new_tasks = self._new_tasks, []
        for job in new_tasks:
            # A task that is cancelled before its first step runs none of its code, so it cannot report itself.
            if job._task is not None and job._task.cancelled():
                reports.append(_reports.release(job))
        if reports and not self.client.is_forked:
            self._send(reports)

    def _send(self, reports: list[Report]) -> None:
        """Any thread may call it."""
        _reports.send(self.client, reports)
        for report in reports:
            self._running.pop(report[0]._id, None)
        if self._all_ended is not None and not self._running:
            self._call_on_loop(self._all_ended.set)

    def _call_on_loop(self, function: Callable[[], object]) -> None:
        # The loop may have closed under a handler that outlasts its gateway.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)

    def _start_thread(self, job: Job, handler: Handler) -> None:
        try:
            self._threads.start(functools.partial(contextvars.copy_context().run, self._run_plain, job, handler))
        except RuntimeError as error:
            logger.warning("job %r of type %r goes back to its queue: %s", job.key, job.job_type, error)
            self._report(_reports.release(job))

    def _run_plain(self, job: Job, handler: Handler) -> None:
        """It reports from its own thread, so a busy loop delays no result."""
        if job._revoked:
            return self._send([_reports.release(job)])
        try:
            result = handler(job)
        except BaseException as error:
            if self.client.is_forked:
                _exit_child(error)
            return self._send([_reports.of_exception(job, error)])
        if self.client.is_forked:
            _exit_child(None)
        if inspect.isawaitable(result):
            # As from a lambda or a plain decorator around an async function.
            return self._call_on_loop(lambda: self._continue_on_loop(job, self._traced(lambda _: result, True)))
        self._send([_reports.of_result(job, result)])

    def _continue_on_loop(self, job: Job, handler: Handler) -> None:
        task = job._task = self._loop.create_task(self._run_async(job, handler))
        task.add_done_callback(lambda _: self._report(_reports.release(job)) if task.cancelled() else None)
        if job._revoked:
            self._loop.call_soon(task.cancel)

    def _revoke_all(self) -> None:
        for job in list(self._running.values()):
            job._revoke()


def _ctrl_c_raises() -> bool:
    """If so, a KeyboardInterrupt is meant for the application, and a handler only happened to be running."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    return on_main_thread and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def _exit_child(error: BaseException | None) -> NoReturn:
    """Ends a child of os.fork() that leaves its handler. It shares the parent's epoll set, so it must not unwind."""
    status = 0 if error is None else 1
    try:
        if isinstance(error, SystemExit) and not isinstance(error.code, str):
            status = error.code or 0
        elif error is not None:
            traceback.print_exception(error)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
