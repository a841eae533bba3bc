"""SIGTERM and Ctrl-C for Gateway.run().

asyncio's own signal handlers would not do. They cannot run while a handler blocks the loop, and a signal to a forked
child, such as the one from multiprocessing's terminate(), would reach the parent's loop instead.
"""

import asyncio
import contextlib
import functools
import os
import signal
import threading
from collections.abc import Callable, Iterator

_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

# While the handlers are installed, it puts back what was there before.
_installed = contextlib.ExitStack()
_forking = threading.local()


@contextlib.contextmanager
def on_stop_signals(close: Callable[[], None], hurry: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `close`, the second `hurry`, and a third ends the process."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _watch_forks()
    steps = [close, hurry]

    def on_signal(number: int, _: object) -> None:
        if steps:
            steps.pop(0)()
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    with _waking(asyncio.get_running_loop()) as wakeup_fd, _installed:
        _installed.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup_fd, warn_on_full_buffer=False))
        for number in _STOP_SIGNALS:
            _installed.callback(signal.signal, number, signal.signal(number, on_signal) or signal.SIG_DFL)
        yield


@contextlib.contextmanager
def _waking(loop: asyncio.AbstractEventLoop) -> Iterator[int]:
    """Python runs a signal handler only once the main thread wakes, and the kernel may have chosen another."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    # Signal handlers run only between Python's instructions, and under uvloop this lambda may have the only ones.
    loop.add_reader(reader, lambda: os.read(reader, 4096))
    try:
        yield writer
    finally:
        loop.remove_reader(reader)
        os.close(reader)
        os.close(writer)


def _block() -> None:
    # Python forgets a signal that reaches a child before the child's first line, unless the signal is blocked.
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)


def _unblock() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _restore_in_child() -> None:
    _installed.close()
    _unblock()


@functools.cache
def _watch_forks() -> None:
    os.register_at_fork(before=_block, after_in_parent=_unblock, after_in_child=_restore_in_child)
