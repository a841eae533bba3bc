"""Workers and brokers for jobstream. A Gateway runs handlers, and a Broker offers them jobs."""

from . import _native
from ._broker import Broker
from ._client import Notice
from ._errors import Deposed, Error, Failure, Release
from ._gateway import Gateway
from ._job import Job
from ._outcome import Outcome

__all__ = ["Broker", "Deposed", "Error", "Failure", "Gateway", "Job", "Notice", "Outcome", "Release"]
__version__ = _native.version()
