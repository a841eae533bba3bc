"""How a job has ended, as its broker hears it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._arguments import Key
from ._client import Event
from ._log import logger
from ._native import text_at
from ._values import unpack


@dataclass(slots=True)
class Outcome:
    """Each offer gets exactly one. Times are in seconds, and None if they are not known."""

    kind: Literal["completed", "failed", "returned", "abandoned"]
    key: Key
    variables: dict[str, Any] = field(default_factory=dict)
    """The result, or what a failure came with."""
    run: int = 0
    """The run that has ended, if the broker confirms and the sidecar knows it."""
    waited: float | None = None
    ran: float | None = None
    error: str = ""
    code: str = ""
    retry_after: float | None = None
    reason: str = ""
    """Why it was returned: "cancelled", "attempts_exhausted" or "too_large"."""
    checkpoint: dict[str, Any] = field(default_factory=dict)
    """Unless it has completed: its last progress, or else the checkpoint that it was offered with."""


def key_of(event: Event) -> Key:
    return text_at(event[2], event[3]) if event[3] else event[1]


def read_outcome(event: Event) -> Outcome:
    # fmt: off
    (kind, _, _, _, run, variables_at, variables_size, checkpoint_at, checkpoint_size, retry_ms, waited_ms, ran_ms,
     _, _, code_at, code_size, error_at, error_size) = event
    # fmt: on
    key = key_of(event)
    waited, ran = waited_ms / 1000 if waited_ms >= 0 else None, ran_ms / 1000 if ran_ms >= 0 else None
    if kind == _native.COMPLETED:
        try:
            return Outcome("completed", key, unpack("the result", variables_at, variables_size), run, waited, ran)
        except ValueError as error:
            return Outcome("failed", key, {}, run, waited, ran, str(error), "undecodable_result")

    outcome = Outcome("abandoned", key, {}, run, waited, ran)
    outcome.checkpoint = unpack_or_drop(key, "the checkpoint", checkpoint_at, checkpoint_size) or {}
    if kind == _native.RETURNED:
        outcome.kind, outcome.reason = "returned", text_at(code_at, code_size)
    elif kind == _native.FAILED:
        outcome.kind, outcome.code, outcome.error = "failed", text_at(code_at, code_size), text_at(error_at, error_size)
        outcome.variables = unpack_or_drop(key, "the failure's variables", variables_at, variables_size) or {}
        outcome.retry_after = retry_ms / 1000 if retry_ms >= 0 else None
    return outcome


def unpack_or_drop(key: Key, name: str, address: int, size: int) -> dict[str, Any] | None:
    """For a value without which the rest of the event still holds."""
    try:
        return unpack(name, address, size)
    except ValueError as error:
        logger.warning("job %r: %s", key, error)
        return None
