"""A worker as the application has declared it, whether or not its gateway runs."""

import functools
import inspect
from dataclasses import dataclass

from . import _native
from ._job import Handler


@dataclass(eq=False)
class Slots:
    """The workers that share a capacity have one of these."""

    capacity: int


@dataclass(eq=False)
class Worker:
    job_type: str
    handler: Handler
    slots: Slots
    # All that never changes. Its `user_data` numbers the worker in its gateway.
    options: _native.Worker


def is_async(handler: object) -> bool:
    while isinstance(handler, functools.partial):
        handler = handler.func
    return inspect.iscoroutinefunction(handler) or inspect.iscoroutinefunction(type(handler).__call__)
