"""The public Broker."""

import asyncio
import ctypes
import functools
import itertools
import os
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any, ParamSpec, Self

from . import _arguments, _native, _optional
from ._arguments import MAX_UINT32, MAX_UINT64, Duration, FilePath, Key, integer, text
from ._client import Client, Event, Notice
from ._errors import Error
from ._log import call_back, logger
from ._native import lend
from ._outcome import Outcome, key_of, read_outcome, unpack_or_drop
from ._values import pack, unpack
from ._waiting import WaitingOffers

_P = ParamSpec("_P")
_OFFER_SIZE = ctypes.sizeof(_native.Offer)
# Most offers repeat a few job types and tenants.
_label = functools.lru_cache(maxsize=1024)(text)


def _to_its_outcome(offer: Callable[_P, Awaitable[Awaitable[Outcome]]]) -> Callable[_P, Coroutine[Any, Any, Outcome]]:
    @functools.wraps(offer, assigned=())
    async def run(*arguments: _P.args, **options: _P.kwargs) -> Outcome:
        """Offers a job as `offer()` does, and waits for its outcome."""
        return await (await offer(*arguments, **options))

    return run


class Broker:
    """Offers jobs to one sidecar, and offers them again after a lost session. Use it with `async with`, on one loop.

    Leaving the block abandons the jobs that have no outcome yet.
    """

    def __init__(
        self,
        endpoint: str = _arguments.DEFAULT_ENDPOINT,
        *,
        name: str = "",
        namespace: str = "default",
        create_namespace: bool = False,
        term: int = 0,
        confirms: bool = False,
        max_pending_jobs: int = 16_384,
        max_pending_bytes: int = 64 << 20,
        session_timeout: Duration | None = None,
        secret_key_file: FilePath | None = None,
        server_key_file: FilePath | None = None,
        second_server_key_file: FilePath | None = None,
        controls: Iterable[Mapping[str, Any]] = (),
        on_control: Callable[[dict[str, Any]], object] | None = None,
        on_progress: Callable[[Key, dict[str, Any]], object] | None = None,
        on_notice: Callable[[Notice], object] | None = None,
    ) -> None:
        _arguments.check_callback("on_control", on_control)
        _arguments.check_callback("on_progress", on_progress)
        _arguments.check_callback("on_notice", on_notice)
        self._on_control, self._on_progress, self._on_notice = on_control, on_progress, on_notice
        self._connection = _arguments.connection(
            name,
            namespace,
            session_timeout,
            secret_key_file=secret_key_file,
            server_key_file=server_key_file,
            second_server_key_file=second_server_key_file,
        )
        packed_controls = [lend(pack("a control", control)) for control in controls]
        self._options = _native.sized(
            _native.BrokerOptions,
            endpoint=text("endpoint", endpoint),
            term=integer("term", term, 0, MAX_UINT64),
            confirms=confirms,
            create_namespace=create_namespace,
            wants_progress=on_progress is not None,
            wants_controls=on_control is not None,
            max_pending_jobs=integer("max_pending_jobs", max_pending_jobs, 1, MAX_UINT64),
            max_pending_bytes=integer("max_pending_bytes", max_pending_bytes, 1, MAX_UINT64),
            controls=_native.array(packed_controls),
            control_count=len(packed_controls),
        )
        self._client: Client | None = None
        self._tracing: ModuleType | None = None
        self._made_up_keys = itertools.count()
        # For each key without an outcome, one future for each time that it was offered.
        self._pending: dict[Key, list[asyncio.Future[Outcome]]] = {}
        self._waiting = WaitingOffers(self._submit)
        self._abandoned: dict[Key, Outcome] = {}
        self._admission = ctypes.c_uint8()

    async def offer(
        self,
        job_type: str,
        variables: Mapping[str, Any] | None = None,
        *,
        key: Key | None = None,
        tenant: str = "",
        headers: Mapping[str, Any] | None = None,
        priority: int = 0,
        concurrency_key: str = "",
        concurrency_limit: int = 1,
        checkpoint: Mapping[str, Any] | None = None,
        again: bool = False,
        run: int = 0,
    ) -> asyncio.Future[Outcome]:
        """Waits until there is room for the job, and returns a future of its outcome.

        A key that has no outcome yet is not offered twice: both futures get the one outcome. Cancelling a future does
        not cancel its job.
        """
        client = self._started()
        if client.ended.is_set():
            raise client.why_ended()
        if key is None:
            key = next(self._made_up_keys)
        offer = _native.Offer(_OFFER_SIZE, _arguments.key(key), _label("job_type", job_type))
        offer.variables = lend(pack("variables", variables))
        # A field that is left alone has its default, and costs no time.
        if self._tracing is not None:
            headers = self._tracing.with_trace(headers)
        if headers is not None:
            offer.headers = lend(pack("headers", headers))
        if tenant:
            offer.tenant = _label("tenant", tenant)
        if priority:
            offer.priority = integer("priority", priority, -(2**31), 2**31 - 1)
        if concurrency_key or concurrency_limit != 1:
            offer.concurrency_key = text("concurrency_key", concurrency_key)
            offer.concurrency_limit = integer("concurrency_limit", concurrency_limit, 1, MAX_UINT32)
        if checkpoint is not None:
            offer.checkpoint = lend(pack("checkpoint", checkpoint))
        if again or run:
            offer.again, offer.run = again, integer("run", run, 0, MAX_UINT32)

        future: asyncio.Future[Outcome] = client.loop.create_future()
        if key in self._pending:
            self._pending[key].append(future)
            return future
        lane = (job_type, tenant, priority, concurrency_key)
        is_accepted = not self._waiting.has_lane(lane) and self._submit(offer)
        self._pending[key] = [future]
        if not is_accepted:
            await self._wait_for_room(lane, key, offer)
        return future

    run = _to_its_outcome(offer)

    def cancel(self, key: Key) -> None:
        """The job's outcome is "returned" with the reason "cancelled", unless another one was quicker."""
        self._started().call_if_open(_native.broker_cancel, _arguments.key(key))
        if self._waiting.remove(key):
            self._settle(Outcome("returned", key, reason="cancelled"))

    def confirm(self, outcome: Outcome) -> None:
        """Says that the outcome is stored, so that its gateway may forget it. It needs `confirms=True`."""
        if not self._options.confirms:
            raise RuntimeError("confirm() needs Broker(confirms=True)")
        if outcome.kind in ("completed", "failed"):
            self._started().call_if_open(_native.broker_confirm, _arguments.key(outcome.key), outcome.run)

    def pause(self, job_type: str, duration: Duration | None = None) -> None:
        """No job of the type starts at this sidecar until `resume()`, or for the duration."""
        duration_ms = 0 if duration is None else _arguments.positive_milliseconds("duration", duration)
        self._started().call(_native.broker_pause, text("job_type", job_type), duration_ms)

    def resume(self, job_type: str) -> None:
        self._started().call(_native.broker_resume, text("job_type", job_type))

    def limit(self, job_type: str, per_second: float | None) -> None:
        """At most so many jobs of the type start in a second at this sidecar. None lifts the limit."""
        if per_second is not None and not per_second > 0:
            raise ValueError("per_second must be above 0, or None; to start no job, use pause()")
        self._started().call(_native.broker_limit, text("job_type", job_type), float(per_second or 0))

    async def wait(self) -> None:
        """Returns once the broker has closed. Raises Error, such as Deposed, if it gives up first."""
        await self._started().wait()

    async def __aenter__(self) -> Self:
        if self._client is not None and self._started().is_open:
            raise RuntimeError("the broker is running already")
        self._tracing = _optional.tracing()
        # Under one name, a key must never stand for another input. These also stay within JavaScript's integers.
        self._made_up_keys = itertools.count(2**51 + (int.from_bytes(os.urandom(8)) >> 12))
        self._client = Client(_native.broker, (self._connection, self._options), self._on_events, self._on_notice)
        return self

    async def __aexit__(self, exception_type: object, *_: object) -> None:
        client = self._client
        if client is None or client.is_forked:
            return
        try:
            client.call(_native.broker_close)
            await client.ended.wait()
        finally:
            client.free()
            self._settle_the_rest(client)
        if exception_type is None:
            client.raise_if_gave_up_unnoticed()

    def _started(self) -> Client:
        if self._client is None:
            raise Error("the broker has not been started; use `async with broker:`", "closed")
        self._client.check_process()
        return self._client

    def _submit(self, offer: _native.Offer) -> bool:
        """Returns false if there is no room. The client gathers the offers of many calls into one request."""
        self._started().call(_native.broker_offer, offer, 1, self._admission)
        return self._admission.value != _native.BUSY

    async def _wait_for_room(self, lane: tuple[object, ...], key: Key, offer: _native.Offer) -> None:
        futures = self._pending[key]
        try:
            await self._waiting.add(lane, key, offer)
        except asyncio.CancelledError:
            if self._pending.get(key) is futures and len(futures) == 1 and self._waiting.remove(key):
                del self._pending[key]
            raise
        except ValueError as error:
            if self._pending.get(key) is futures:
                self._fail(key, error)
            raise

    def _on_events(self, events: Iterator[Event]) -> None:
        client = self._started()
        for event in events:
            kind = event[0]
            if _native.COMPLETED <= kind <= _native.RETURNED:
                self._settle(read_outcome(event))
            elif kind == _native.ABANDONED:
                # Only the last event says whether that is for a close, or for an error.
                self._abandoned[key_of(event)] = read_outcome(event)
            elif kind == _native.PROGRESS and self._on_progress is not None:
                if (value := unpack_or_drop(key_of(event), "the progress", event[5], event[6])) is not None:
                    call_back(self._on_progress, key_of(event), value)
            elif kind == _native.CONTROL and self._on_control is not None:
                call_back(self._on_control, unpack("a control", event[5], event[6]))
            else:
                client.on_other_event(event)
                if kind == _native.ENDED:
                    self._settle_the_rest(client)
        self._waiting.retry()

    def _settle(self, outcome: Outcome) -> None:
        for future in self._pending.pop(outcome.key, ()):
            if not future.cancelled():
                future.set_result(outcome)

    def _fail(self, key: Key, error: Exception) -> None:
        for future in self._pending.pop(key):
            if not future.cancelled():
                future.set_exception(error)
                future.exception()  # Or asyncio would log the same error for each future that no one awaits.

    def _settle_the_rest(self, client: Client) -> None:
        self._waiting.clear()
        if self._pending and not client.has_given_up:
            logger.warning("the broker has closed, and abandons %d jobs without an outcome", len(self._pending))
        for key in list(self._pending):
            if client.has_given_up:
                self._fail(key, client.why_ended())
            else:
                self._settle(self._abandoned.get(key) or Outcome("abandoned", key))
        self._abandoned.clear()
