"""The public Gateway, which remembers what it is told and gives it to each run."""

import asyncio
import contextlib
import itertools
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeAlias, TypeVar

from . import _arguments, _native, _signals
from ._arguments import Duration, FilePath, text
from ._client import Notice
from ._errors import Error
from ._job import Job
from ._runner import Runner
from ._worker import Slots, Worker

_Result: TypeAlias = Mapping[str, Any] | None
_HandlerT = TypeVar("_HandlerT", bound=Callable[[Job], _Result | Awaitable[_Result]])

_MAX_CAPACITY = 65_536


class Gateway:
    """Runs workers for any number of sidecars. It heartbeats, reconnects and reclaims its jobs on its own.

    Nothing starts before `run()` or `async with`. Any thread may call the other methods, before or while it runs.
    """

    def __init__(
        self,
        *endpoints: str | Iterable[str],
        discover: str | Iterable[str] = (),
        name: str = "",
        namespace: str = "default",
        session_timeout: Duration | None = None,
        secret_key_file: FilePath | None = None,
        server_key_file: FilePath | None = None,
        second_server_key_file: FilePath | None = None,
        grace: Duration = 30,
        result_memory_bytes: int = 64 << 20,
        on_notice: Callable[[Notice], object] | None = None,
    ) -> None:
        """Serves each endpoint, and every address of each `name:port` in `discover`. The default is 127.0.0.1:5570."""
        _arguments.check_callback("on_notice", on_notice)
        self._endpoints = [endpoint for each in endpoints for endpoint in _arguments.strings(each)]
        self._names = _arguments.strings(discover)
        if not endpoints and not self._names:
            self._endpoints.append(_arguments.DEFAULT_ENDPOINT)
        self._connection = _arguments.connection(
            name,
            namespace,
            session_timeout,
            secret_key_file=secret_key_file,
            server_key_file=server_key_file,
            second_server_key_file=second_server_key_file,
        )
        self._grace_ms = _arguments.milliseconds("grace", grace)
        self._result_memory = _arguments.integer("result_memory_bytes", result_memory_bytes, 1, _arguments.MAX_UINT64)
        self._on_notice = on_notice
        self._workers: dict[str, Worker] = {}
        self._worker_numbers = itertools.count(1)
        self._lock = threading.RLock()
        # The latest run, which may be over.
        self._runner: Runner | None = None
        self._is_close_wanted = False

    def worker(
        self,
        job_type: str,
        *,
        id: str | None = None,
        capacity: int = 32,
        shares_capacity_with: str | None = None,
        lease: Duration = 300,
        auto_extend: bool = True,
        tenants: str | Iterable[str] = (),
        all_tenants: bool = False,
        fetch_variables: str | Iterable[str] = (),
        reclaim: Duration | None = None,
        reclaim_grows: bool | None = None,
        worker_name: str = "",
    ) -> Callable[[_HandlerT], _HandlerT]:
        """Returns a decorator that adds a worker, and leaves its handler as it is.

        An async handler runs as a task, and a plain one on a thread. Other calls name the worker by its `id`, or by
        its job type if it has none.
        """
        capacity = _arguments.integer("capacity", capacity, 0, _MAX_CAPACITY)
        tenant_list = [text("a tenant", tenant) for tenant in _arguments.strings(tenants)]
        fetch_list = [text("a fetched variable", variable) for variable in _arguments.strings(fetch_variables)]
        fields = {
            "job_type": text("job_type", job_type),
            "auto_extend": auto_extend,
            "all_tenants": all_tenants,
            "lease_ms": _arguments.positive_milliseconds("lease", lease),
            "worker_name": text("worker_name", worker_name),
            "tenants": _native.array(tenant_list),
            "tenant_count": len(tenant_list),
            "fetch_variables": _native.array(fetch_list),
            "fetch_variable_count": len(fetch_list),
            "reclaim_ms": _arguments.milliseconds("reclaim", 0.02 if reclaim is None else reclaim),
            "reclaim_is_fixed": not (reclaim is None if reclaim_grows is None else reclaim_grows),
        }

        def add(handler: _HandlerT) -> _HandlerT:
            if not callable(handler):
                raise TypeError(f"a handler must be callable, not {type(handler).__name__}")
            with self._changing() as runner:
                if (name := id or job_type) in self._workers:
                    raise ValueError(f"there is a worker {name!r} already; give this one another id")
                slots = Slots(capacity) if shares_capacity_with is None else self._find(shares_capacity_with).slots
                # A removed worker's ID is taken until its jobs have ended, so the job type would not do on the wire.
                number = next(self._worker_numbers)
                options = _native.sized(_native.Worker, id=text("id", id or f"worker-{number}"), **fields)
                options.user_data = number
                worker = Worker(job_type, handler, slots, options)
                if runner:
                    runner.add_worker(worker)
                self._workers[name] = worker
            return handler

        return add

    def set_capacity(self, worker: str, capacity: int) -> None:
        """0 pauses the worker. It also holds for those that share its capacity."""
        capacity = _arguments.integer("capacity", capacity, 0, _MAX_CAPACITY)
        with self._changing() as runner:
            found = self._find(worker)
            if runner:
                runner.client.call(_native.gateway_set_capacity, found.options.id, capacity)
            found.slots.capacity = capacity

    def remove_worker(self, worker: str) -> None:
        """The worker takes no more jobs, and those that run go on."""
        with self._changing() as runner:
            found = self._find(worker)
            if runner:
                runner.remove_worker(found)
            del self._workers[worker]

    def add_sidecar(self, endpoint: str) -> None:
        """Serves one more sidecar, at `host:port` or `ipc://path`."""
        with self._changing() as runner:
            if runner:
                runner.client.call(_native.gateway_add_sidecar, text("an endpoint", endpoint))
            if endpoint not in self._endpoints:
                self._endpoints.append(endpoint)

    def remove_sidecar(self, endpoint: str, grace: Duration | None = None) -> None:
        """Leaves one sidecar as `close()` leaves all."""
        grace_ms = self._grace_ms if grace is None else _arguments.milliseconds("grace", grace)
        with self._changing() as runner:
            if runner:
                runner.client.call(_native.gateway_remove_sidecar, text("an endpoint", endpoint), grace_ms)
            self._endpoints = [each for each in self._endpoints if each != endpoint]

    def run(self) -> None:
        """Serves jobs on a new event loop until `close()`, SIGTERM or Ctrl-C. Raises Error if the gateway gives up.

        A second signal revokes the jobs that still run. Off the main thread, it leaves signals alone.
        """
        with self._changing():
            if asyncio._get_running_loop() is not None:
                raise RuntimeError("run() makes its own event loop; inside one, use `async with gateway:`")
            self._prepare()
        asyncio.run(self._serve())

    def close(self, grace: Duration | None = None) -> None:
        """Returns at once. The gateway takes no more jobs, and revokes those that still run after the grace."""
        grace_ms = self._grace_ms if grace is None else _arguments.milliseconds("grace", grace)
        # A signal handler may call this, so it takes no lock. If the start is under way, that sees the flag.
        self._is_close_wanted = True
        runner = self._runner
        if runner and runner.client.is_open and (grace is not None or not runner.is_closing):
            runner.close(grace_ms)

    async def wait(self) -> None:
        """Inside `async with`, returns once the gateway has closed. Raises Error if it gives up first."""
        if self._runner is None:
            raise Error("the gateway has not been started; use `async with gateway:`", "closed")
        await self._runner.client.wait()

    async def __aenter__(self) -> Self:
        with self._changing():
            self._prepare()
            runner = Runner(self._connection, self._on_notice)
            try:
                runner.client.call(_native.gateway_set_result_memory, self._result_memory)
                for worker in self._workers.values():
                    runner.add_worker(worker)
                for endpoint in self._endpoints:
                    runner.client.call(_native.gateway_add_sidecar, text("an endpoint", endpoint))
                for name in self._names:
                    runner.client.call(_native.gateway_discover, text("a name to discover", name))
            except BaseException:
                runner.free()
                raise
            self._runner = runner
            if self._is_close_wanted:
                self.close()
        return self

    async def __aexit__(self, exception_type: object, *_: object) -> None:
        runner = self._runner
        if runner is None or runner.client.is_forked:
            return
        self.close()
        await runner.finish()
        if exception_type is None:
            runner.client.raise_if_gave_up_unnoticed()

    async def _serve(self) -> None:
        with _signals.on_stop_signals(self.close, hurry=lambda: self.close(0)):
            async with self:
                await self.wait()

    def _prepare(self) -> None:
        """Forgets the last run, and with it its close."""
        if self._runner is None:
            return
        if self._runner.client.is_open:
            raise RuntimeError("the gateway is running already")
        self._runner, self._is_close_wanted = None, False

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Runner | None]:
        """Takes the lock, and gives the current run if there is one."""
        if self._runner is not None:
            self._runner.client.check_process()
        with self._lock:
            yield self._runner if self._runner is not None and self._runner.client.is_open else None

    def _find(self, worker: str) -> Worker:
        if worker not in self._workers:
            raise ValueError(f"there is no worker {worker!r}")
        return self._workers[worker]
