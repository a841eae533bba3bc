"""What a handler is given."""

import asyncio
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from . import _arguments, _native, _values
from ._arguments import Duration, Key
from ._client import Client

Handler: TypeAlias = Callable[["Job"], Any]

# One for all jobs, since few are ever waited for, and an Event of its own would double the cost of each.
_revocations = threading.Condition()
os.register_at_fork(
    before=_revocations.acquire, after_in_parent=_revocations.release, after_in_child=_revocations.release
)


class Job:
    """One activation of a job. Any thread may use it."""

    __slots__ = (
        "_checkpoint",
        "_client",
        "_handler",
        "_headers",
        "_id",
        "_revoked",
        "_task",
        "attempt",
        "broker",
        "job_type",
        "key",
        "priority",
        "tenant",
        "variables",
    )

    key: Key
    job_type: str
    tenant: str
    broker: str
    """The name of the broker that has offered the job."""
    attempt: int
    """Counts the activations of this offer from 1."""
    priority: int
    variables: dict[str, Any]

    _id: int
    _client: Client
    _handler: Handler
    # Most jobs have neither, and an empty dict is made only for a handler that asks.
    _headers: dict[str, Any] | None
    _checkpoint: dict[str, Any] | None
    _revoked: bool
    _task: asyncio.Task[Any] | None  # Only while its handler runs.

    @property
    def headers(self) -> dict[str, Any]:
        if self._headers is None:
            self._headers = {}
        return self._headers

    @property
    def checkpoint(self) -> dict[str, Any]:
        """The last progress of an earlier attempt, or what the broker gave instead. Otherwise it is empty."""
        if self._checkpoint is None:
            self._checkpoint = {}
        return self._checkpoint

    @property
    def revoked(self) -> bool:
        """Whether the job is no longer this worker's, so that its result would not count."""
        self._client.check_process()
        return self._revoked

    def wait_revoked(self, timeout: Duration | None = None) -> bool:
        """Blocks until the job is revoked or the timeout is over, and returns `revoked`. It is for plain handlers."""
        self._client.check_process()
        timeout_s = None if timeout is None else _arguments.seconds("timeout", timeout)
        with _revocations:
            return _revocations.wait_for(lambda: self._revoked, timeout_s)

    def progress(self, value: Mapping[str, Any]) -> None:
        """Tells operators, the broker and the next attempt how far the job has got, in 4 KiB at most."""
        self._client.call_if_open(_native.gateway_progress, self._id, _native.lend(_values.pack("progress", value)))

    def extend(self, lease: Duration) -> None:
        """Moves the deadline to now plus `lease`. Only a worker with `auto_extend=False` needs it."""
        self._client.call_if_open(_native.gateway_extend, self._id, _arguments.milliseconds("lease", lease))

    def __repr__(self) -> str:
        return f"<Job {self.key!r} of type {self.job_type!r}, attempt {self.attempt}>"

    def _revoke(self) -> None:
        if self._revoked:
            return
        with _revocations:
            self._revoked = True
            _revocations.notify_all()
        if self._task is not None:
            self._task.cancel()
