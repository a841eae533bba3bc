"""The package's logger."""

import logging
from collections.abc import Callable

logger = logging.getLogger("jobstream")


def indented(text: str) -> str:
    """Makes a job's text safe for a log: none of its lines can pass for a record, or steer a terminal."""

    def printable(line: str) -> str:
        return line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)

    return "\n".join(f"  {printable(line)}" for line in text.rstrip("\n").split("\n"))


def call_back(callback: Callable[..., object], *arguments: object) -> None:
    """An application's callback that raises must not lose the events behind it."""
    try:
        callback(*arguments)
    except Exception:
        logger.exception("the callback %r has raised an exception", callback)
