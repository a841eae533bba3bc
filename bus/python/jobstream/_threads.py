"""The threads of plain handlers."""

import queue
import threading
from collections.abc import Callable

_IDLE_S = 10


class Threads:
    """Starts each call at once, since the workers' capacities are the limit.

    A ThreadPoolExecutor would not do: a handler that never returns would keep the process from exiting, and the
    children that multiprocessing forks from its threads exit with an error.
    """

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        # A token for each idle thread that no call has been promised to.
        self._idle = threading.Semaphore(0)

    def start(self, call: Callable[[], object]) -> None:
        """Raises RuntimeError if the system has no thread to give."""
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="jobstream-handler", daemon=True).start()
        self._calls.put(call)

    def close(self) -> None:
        """Each thread ends once it is idle."""
        self._calls.put(None)

    def _serve(self) -> None:
        while True:
            try:
                call = self._calls.get(timeout=_IDLE_S)
            except queue.Empty:
                if self._idle.acquire(blocking=False):
                    return
                continue
            if call is None:
                return self.close()
            call()
            del call
            self._idle.release()
