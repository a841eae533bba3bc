"""Loads the part of the package that needs OpenTelemetry, when the first client starts."""

import functools
import importlib
from types import ModuleType


@functools.cache
def tracing() -> ModuleType | None:
    try:
        return importlib.import_module("._tracing", __package__)
    except ImportError:
        return None
