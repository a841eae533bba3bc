"""What the Python producers and workers share: their flags, their events, and the handler."""

import argparse
import json
import signal
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgpack

# How often a producer asks its server for the last acknowledgements, once the worker has handled every job.
POLL_S = 0.001

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Flags:
    server: str
    jobs: int
    capacity: int
    variables: Path

    def read_variables(self) -> Any:
        return msgpack.unpackb(self.variables.read_bytes())


def play(**roles: Callable[[Flags], _Result]) -> _Result:
    """Calls the role that the command line names."""
    parser = argparse.ArgumentParser()
    add = parser.add_argument
    add("role", choices=roles)
    add("--server", metavar="HOST:PORT", required=True)
    add("--jobs", metavar="N", type=int, required=True, help="the size of the backlog")
    add("--capacity", metavar="N", type=int, default=4096, help="the jobs that the worker may hold (default: 4096)")
    add("--variables", metavar="FILE", type=Path, required=True, help="each job's variables, as MessagePack")
    arguments = vars(parser.parse_args())
    # No thread has started yet, so only `wait_until_handled` can take it.
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})
    return roles[arguments.pop("role")](Flags(**arguments))


def announce(event: str, **fields: object) -> None:
    print(json.dumps({"event": event, **fields}), flush=True)


def wait_until_handled() -> None:
    """Announces a producer's backlog, and sleeps until SIGUSR1, so that it takes no CPU from the worker."""
    announce("offered")
    signal.sigwait({signal.SIGUSR1})


class Tally:
    """The handler, which only counts. It announces the backlog's last job."""

    def __init__(self, flags: Flags) -> None:
        self._backlog_jobs, self._jobs = flags.jobs, 0
        self._first_ns = self._first_cpu_ns = 0

    def handle(self, variables: Any) -> None:
        self._jobs += 1
        if self._jobs == 1:
            self._first_ns, self._first_cpu_ns = time.monotonic_ns(), time.process_time_ns()
        if self._jobs == self._backlog_jobs:
            announce(
                "handled",
                first_ns=self._first_ns,
                cpu_ns=time.process_time_ns() - self._first_cpu_ns,
                fields=len(variables),
                payload_bytes=len(msgpack.packb(variables)),
            )
