"""Converts the application's arguments for the C API. ctypes would let a number that is out of range wrap around."""

import inspect
import math
import operator
import os
from collections.abc import Iterable
from datetime import timedelta
from typing import TypeAlias

from . import _native

Duration: TypeAlias = float | timedelta
Key: TypeAlias = int | str
FilePath: TypeAlias = str | os.PathLike[str]

DEFAULT_ENDPOINT = "127.0.0.1:5570"
MAX_UINT32 = 2**32 - 1
MAX_UINT64 = 2**64 - 1
_MAX_DURATION_S = timedelta(days=365).total_seconds()


def integer(name: str, value: int, least: int, most: int) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be an int, not {type(value).__name__}") from None
    if not least <= number <= most:
        raise ValueError(f"{name} must be from {least} to {most}, not {number}")
    return number


def seconds(name: str, duration: Duration) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(value, int | float):
        raise TypeError(f"{name} must be a number of seconds or a timedelta, not {type(value).__name__}")
    if not 0 <= value <= _MAX_DURATION_S:
        raise ValueError(f"{name} must be from 0 to 365 days, not {value} s")
    return value


def milliseconds(name: str, duration: Duration) -> int:
    """Rounds up to a millisecond, but not for the error of a float such as 0.07."""
    return math.ceil(round(seconds(name, duration) * 1000, 6))


def positive_milliseconds(name: str, duration: Duration) -> int:
    """For the fields in which the C API takes 0 for the default."""
    if not (value := milliseconds(name, duration)):
        raise ValueError(f"{name} must be above 0")
    return value


def text(name: str, value: str) -> _native.Bytes:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return _native.lend(value.encode())


def strings(values: str | Iterable[str]) -> list[str]:
    """A lone string is one item, not a list of letters."""
    return [values] if isinstance(values, str) else list(values)


def key(value: Key) -> _native.Key:
    if not isinstance(value, str):
        return _native.Key(integer("a key that is no str", value, 0, MAX_UINT64))
    if not value:
        raise ValueError("a key must not be empty")
    return _native.Key(0, text("key", value))


def check_callback(name: str, callback: object) -> None:
    if callback is not None and (not callable(callback) or inspect.iscoroutinefunction(callback)):
        raise TypeError(f"{name} must be a plain function")


def connection(
    name: str, namespace: str, session_timeout: Duration | None, **key_files: FilePath | None
) -> _native.Connection:
    made: _native.Connection = _native.sized(
        _native.Connection,
        name=text("name", name),
        namespace_name=text("namespace", namespace),
        **{field: _native.lend(os.fsencode(path)) for field, path in key_files.items() if path is not None},
    )
    if session_timeout is not None:
        made.session_timeout_ms = positive_milliseconds("session_timeout", session_timeout)
    return made
