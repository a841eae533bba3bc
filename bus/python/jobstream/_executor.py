"""Runs handlers, on the loop or on threads, and reports each job exactly once."""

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

from . import _native, _reports
from ._client import Client
from ._job import Handler, Job
from ._log import logger
from ._reports import Report
from ._threads import Threads


class Executor:
    def __init__(self, client: Client, traced: Callable[[Handler, bool], Handler]) -> None:
        # The jobs that have not been reported, by their IDs.
        self.jobs: dict[int, Job] = {}
        self._client, self._loop, self._traced = client, client.loop, traced
        self._threads = Threads()
        self._unsent: list[Report] = []
        self._is_flush_due = False
        self._all_reported: asyncio.Event | None = None

    def start_on_loop(self, jobs: list[Job]) -> None:
        """A task costs more than all else that a job needs, so the jobs share one until a handler has to wait."""
        self._start_tasks([iter(jobs)])

    def start_on_thread(self, job: Job) -> None:
        try:
            self._threads.start(functools.partial(contextvars.copy_context().run, self._run_plain, job))
        except RuntimeError as error:
            logger.warning("job %r of type %r goes back to its queue: %s", job.key, job.job_type, error)
            self.report(_reports.release(job))

    def report(self, report: Report) -> None:
        """The reports of one turn of the loop leave together."""
        self._unsent.append(report)
        if not self._is_flush_due and self._client.is_open:
            self._is_flush_due = True
            self._loop.call_soon(self._flush)

    def revoke_all(self) -> None:
        for job in list(self.jobs.values()):
            job._revoke()

    async def wait_until_idle(self) -> None:
        self._all_reported = asyncio.Event()
        if self.jobs:
            await self._all_reported.wait()

    def close(self) -> None:
        self.revoke_all()
        self._flush()
        self._threads.close()

    def _start_tasks(self, queues: list[Iterator[Job]]) -> None:
        for queue in queues:
            self._loop.create_task(self._run_async(queue))
        self._is_flush_due = True
        self._loop.call_soon(self._after_first_steps, queues)

    def _after_first_steps(self, queues: list[Iterator[Job]]) -> None:
        """Gives a task of its own to each job whose task has waited, ended or been cancelled before reaching it."""
        self._flush()
        if self._client.is_open and (rest := [iter([job]) for queue in queues for job in queue]):
            self._start_tasks(rest)

    async def _run_async(self, queue: Iterator[Job]) -> None:
        client, task, context = self._client, asyncio.current_task(), contextvars.copy_context()
        assert task is not None
        for job in queue:
            if job._revoked:
                self.report(_reports.release(job))
                continue
            job._task = task
            try:
                result = await job._handler(job)
            except BaseException as error:
                return self._on_async_exception(job, error)
            finally:
                job._task = None
            if client.is_forked:
                _exit_child(None)
            self.report((job, _native.COMPLETE, b"", None) if result is None else _reports.of_result(job, result))
            # No job may inherit another's cancellation or context variables.
            if task.cancelling() or not _is_current(context):
                return

    def _on_async_exception(self, job: Job, error: BaseException) -> None:
        is_cancelled = isinstance(error, asyncio.CancelledError)
        if self._client.is_forked:
            if not is_cancelled:
                _exit_child(error)
        elif isinstance(error, KeyboardInterrupt) and _ctrl_c_raises():
            self.report(_reports.release(job))
            raise error
        elif job._revoked and (is_cancelled or isinstance(error, GeneratorExit)):
            self.report(_reports.release(job))
        else:
            self.report(_reports.of_exception(job, error))

    def _run_plain(self, job: Job) -> None:
        """It reports from its own thread, so a busy loop delays no result."""
        if job._revoked:
            return self._send([_reports.release(job)])
        try:
            result = job._handler(job)
        except BaseException as error:
            if self._client.is_forked:
                _exit_child(error)
            return self._send([_reports.of_exception(job, error)])
        if self._client.is_forked:
            _exit_child(None)
        if inspect.isawaitable(result):
            # As from a lambda or a plain decorator around an async function.
            job._handler = self._traced(lambda _: result, True)
            return self._call_on_loop(lambda: self.start_on_loop([job]))
        self._send([_reports.of_result(job, result)])

    def _flush(self) -> None:
        reports, self._unsent, self._is_flush_due = self._unsent, [], False
        if reports and not self._client.is_forked:
            self._send(reports)

    def _send(self, reports: list[Report]) -> None:
        """Any thread may call it."""
        _reports.send(self._client, reports)
        for report in reports:
            del self.jobs[report[0]._id]
        if self._all_reported is not None and not self.jobs:
            self._call_on_loop(self._all_reported.set)

    def _call_on_loop(self, function: Callable[[], object]) -> None:
        # The loop may have closed under a handler that outlasts its gateway.
        with contextlib.suppress(RuntimeError):
            self._loop.call_soon_threadsafe(function)


def _is_current(context: contextvars.Context) -> bool:
    try:
        return contextvars.copy_context() == context
    except Exception:  # A variable has a new value that cannot be compared, such as an array.
        return False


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
