"""A client of the C API on an event loop: its handle's life, its errors, its notices, and forks."""

import asyncio
import ctypes
import logging
import os
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from . import _native
from ._errors import Deposed, Error
from ._log import call_back, logger

Event: TypeAlias = tuple[int, ...]
NoticeKind: TypeAlias = Literal["connected", "disconnected", "refused", "rejected", "left"]

# The most events in one turn of the loop. A job is three objects, and 700 new ones would set off the garbage collector.
_BATCH_SIZE = 208
_NOTICES: dict[int, tuple[NoticeKind, int]] = {
    _native.CONNECTED: ("connected", logging.INFO),
    _native.DISCONNECTED: ("disconnected", logging.WARNING),
    _native.REFUSED: ("refused", logging.WARNING),
    _native.REJECTED: ("rejected", logging.ERROR),
    _native.LEFT: ("left", logging.INFO),
}


@dataclass(frozen=True, slots=True)
class Notice:
    """A change in a client's connection to one sidecar."""

    kind: NoticeKind
    endpoint: str
    code: str
    message: str


def _error(message: str, code: str) -> Error:
    return (Deposed if code == "deposed" else Error)(message, code)


def _take_error(pointer: Any) -> Exception:
    code, message, index = pointer[0].code.decode(), pointer[0].message.decode(errors="replace"), pointer[0].index
    _native.free(pointer)
    if code != "invalid":
        return _error(message, code)
    error = ValueError(message)
    vars(error)["index"] = index  # In a call with a list, the items before this one have taken effect.
    return error


class Client:
    """Any thread may call it. The rest belongs to the loop on which it was made."""

    def __init__(
        self,
        functions: _native.ClientFunctions,
        options: tuple[ctypes.Structure, ...],
        on_events: Callable[[Iterator[Event]], None],
        on_notice: Callable[[Notice], object] | None,
    ) -> None:
        self.loop = asyncio.get_running_loop()
        self.is_forked = False
        self.ended = asyncio.Event()
        self._functions, self._on_events, self._on_notice = functions, on_events, on_notice
        self._gave_up: Error | None = None
        self._has_raised = False
        self._events = ctypes.create_string_buffer(_BATCH_SIZE * functions.event.size)
        self._count = ctypes.c_size_t()
        # It keeps free() from overtaking a call on another thread. A signal handler may take it again.
        self._lock = threading.RLock()
        self._handle = ctypes.c_void_p()
        if error := functions.new(*options, self._handle):
            raise _take_error(error)
        _open_clients.add(self)
        self._fd: int = functions.fd(self._handle)
        self.loop.add_reader(self._fd, self._poll)

    @property
    def is_open(self) -> bool:
        return bool(self._handle) and not self.is_forked

    @property
    def has_given_up(self) -> bool:
        return self._gave_up is not None

    def check_process(self) -> None:
        if self.is_forked:
            role = self._functions.role
            message = f"this {role} was started before a fork(), so only the parent can use it; make a new {role} here"
            raise Error(message, "forked")

    def call(self, function: Any, *arguments: object) -> None:
        if not self.call_if_open(function, *arguments):
            raise self.why_ended()

    def call_if_open(self, function: Any, *arguments: object) -> bool:
        # Before the lock, which a thread that the fork has left behind may hold.
        self.check_process()
        with self._lock:
            if not self._handle:
                return False
            error = function(self._handle, *arguments)
        if error:
            raised = _take_error(error)
            self._has_raised |= isinstance(raised, Error) and raised.code not in ("closed", "system")
            raise raised
        return True

    def free(self) -> None:
        if not self.is_open:
            return
        self.loop.remove_reader(self._fd)
        with self._lock:
            handle, self._handle = self._handle, ctypes.c_void_p()
        _open_clients.remove(self)
        self._functions.free(handle)
        self.ended.set()

    def why_ended(self) -> Error:
        """An exception for the application."""
        if self._gave_up is None:
            return Error(f"the {self._functions.role} has closed", "closed")
        self._has_raised = True
        return _error(str(self._gave_up), self._gave_up.code)

    async def wait(self) -> None:
        self.check_process()
        await self.ended.wait()
        if self.has_given_up:
            raise self.why_ended()

    def raise_if_gave_up_unnoticed(self) -> None:
        if self.has_given_up and not self._has_raised:
            raise self.why_ended()

    def on_other_event(self, event: Event) -> None:
        """Takes the kinds that both roles have, whose last fields are alike."""
        kind = event[0]
        endpoint, code, message = (_native.text_at(event[at], event[at + 1]) for at in (-6, -4, -2))
        if kind == _native.ENDED:
            if code:
                self._gave_up = Error(message, code)
            self.ended.set()
            if endpoint:  # A broker has one sidecar, so its end is its last notice too.
                kind = _native.REJECTED if code else _native.LEFT
        if kind in _NOTICES:
            name, level = _NOTICES[kind]
            logger.log(level, "%s", message or f"left {endpoint}")
            if self._on_notice is not None:
                call_back(self._on_notice, Notice(name, endpoint, code, message))

    def _poll(self) -> None:
        if self.is_forked:
            return
        layout = self._functions.event
        self.call(self._functions.poll, self._events, layout.size, _BATCH_SIZE, self._count)
        self._on_events(layout.iter_unpack(memoryview(self._events)[: self._count.value * layout.size]))


_open_clients: set[Client] = set()


def _disown_clients() -> None:
    while _open_clients:
        _open_clients.pop().is_forked = True


os.register_at_fork(after_in_child=_disown_clients)
