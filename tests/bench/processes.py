"""Child processes that speak JSON lines, and what the kernel knows about them."""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR") or ROOT / "build").resolve()
JOBSTREAM = BUILD / "jobstream"
PATIENCE_S = 60.0

Event = dict[str, Any]


class BenchError(Exception):
    """A trial went wrong, so its figures would mean nothing."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise BenchError(problem)


def free_ports(count: int) -> list[int]:
    with contextlib.ExitStack() as held:
        ports = [held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]
    return ports


class Process:
    def __init__(self, arguments: list[str], log: Path, keep_output: bool) -> None:
        self.command, self.log, self._unread = " ".join(arguments), log, b""
        with log.open("wb") as file:
            stdout = file.fileno() if keep_output else subprocess.PIPE
            self._popen = subprocess.Popen(arguments, stdin=subprocess.DEVNULL, stdout=stdout, stderr=file)
        self.pid = self._popen.pid

    def signal(self, number: int) -> None:
        self._popen.send_signal(number)

    def kill(self) -> None:
        self._popen.kill()
        self._popen.wait()
        if self._popen.stdout:
            self._popen.stdout.close()

    def end(self, number: int) -> None:
        """Sends a signal that makes it exit, and waits for that."""
        self.signal(number)
        self._popen.wait()

    def wait_for_success(self) -> None:
        if self._popen.wait() != 0:
            raise self.error("failed")

    def running(self) -> bool:
        return self._popen.poll() is None

    def error(self, problem: str) -> BenchError:
        return BenchError(f"`{self.command}` {problem}\n{self.log.read_text(errors='replace')[-2000:]}")

    def until(
        self, state: str, condition: Callable[[], bool], pause_s: float = 0.002, seconds: float = PATIENCE_S
    ) -> int:
        """Returns the time in nanoseconds at which the successful check began."""
        deadline = time.monotonic() + seconds
        while True:
            began_ns = time.monotonic_ns()
            if condition():
                return began_ns
            if not self.running() or time.monotonic() > deadline:
                raise self.error(f"never reached the state '{state}'")
            time.sleep(pause_s)

    def expect(self, name: str, seconds: float = PATIENCE_S) -> Event:
        """Returns the next event of this name."""
        assert self._popen.stdout
        while True:
            while b"\n" not in self._unread:
                if not select.select([self._popen.stdout], [], [], seconds)[0]:
                    raise self.error(f"did not report '{name}' within {seconds:g} s")
                if not (chunk := os.read(self._popen.stdout.fileno(), 4096)):
                    raise self.error(f"ended before it reported '{name}'")
                self._unread += chunk
            line, self._unread = self._unread.split(b"\n", 1)
            event: Event = json.loads(line)
            if event["event"] == name:
                return event

    def stop(self) -> Event:
        """Returns a worker's tally."""
        self.signal(signal.SIGTERM)
        return self.expect("done")

    def cpu_ns(self) -> int:
        """The time that all its threads have run."""
        clock = ctypes.c_int()
        require(ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock)) == 0, f"`{self.command}` is gone")
        return time.clock_gettime_ns(clock.value)

    def resident_bytes(self) -> int:
        # Unlike the figure in `status`, this one is counted page by page.
        return 1024 * int(Path(f"/proc/{self.pid}/smaps_rollup").read_text().partition("Rss:")[2].split()[0])


class Rig:
    """One trial's processes and scratch folder."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.folder = folder
        self.jobstream, self.driver = build / "jobstream", build / "jobstream-bench"
        self.processes: list[Process] = []

    def spawn(self, *arguments: object, keep_output: bool = False) -> Process:
        log = self.folder / f"{len(self.processes)}.log"
        self.processes.append(Process([str(word) for word in arguments], log, keep_output))
        return self.processes[-1]


@contextlib.contextmanager
def new_rig(build: Path = BUILD) -> Iterator[Rig]:
    with tempfile.TemporaryDirectory(prefix="jobstream-bench-") as folder:
        rig = Rig(Path(folder), build)
        try:
            yield rig
        finally:
            for process in reversed(rig.processes):
                process.kill()
