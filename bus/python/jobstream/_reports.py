"""Turns what a handler has returned or raised into a report, and hands reports to the C API."""

import ctypes
import logging
import struct
import traceback
from typing import TypeAlias

from . import _arguments, _native, _values
from ._client import Client
from ._errors import Failure, Release
from ._job import Job
from ._log import indented, logger

# The job, the action and the variables. A failure adds its error, its code and its retry time in milliseconds.
Report: TypeAlias = tuple[Job, int, bytes, tuple[bytes, bytes, int | None] | None]

_LAYOUT = _native.layout(_native.Report)
# The fields up to the variables, and zeros for those of a failure.
_pack_head = struct.Struct(f"{_LAYOUT.format[:7]}{_LAYOUT.size - _native.Report.error.offset}x").pack
_MAX_ERROR_BYTES = 16 * 1024
_OMISSION = b"\n[...]\n"


def of_result(job: Job, result: object) -> Report:
    try:
        return job, _native.COMPLETE, _values.pack("the result", result), None
    except (TypeError, ValueError) as error:
        return failure(job, "invalid_result", str(error))


def of_exception(job: Job, error: BaseException) -> Report:
    if isinstance(error, Release):
        return release(job)
    if not isinstance(error, Failure):
        return failure(job, "exception", _traceback_of(error))
    try:
        message = str(error) if error.__cause__ is None else f"{error}\n\n{_traceback_of(error.__cause__)}"
        variables = _values.pack("the failure's variables", error.variables)
        retry_ms = None if error.retry_after is None else _arguments.milliseconds("retry_after", error.retry_after)
        return failure(job, str(error.code), message or type(error).__name__, variables, retry_ms, logging.INFO)
    except Exception as problem:
        return failure(job, "invalid_result", f"{problem}\n\n{_traceback_of(error)}")


def release(job: Job) -> Report:
    return job, _native.RELEASE, b"", None


def failure(
    job: Job, code: str, error: str, variables: bytes = b"", retry_ms: int | None = None, level: int = logging.ERROR
) -> Report:
    # Half of what the sidecar takes, so that a long traceback is not turned into `result_too_large`.
    limit = ctypes.c_size_t(2 * _MAX_ERROR_BYTES)
    job._client.call_if_open(_native.gateway_max_result_bytes, job._id, limit)
    text = _shorten(error.encode(errors="backslashreplace"), min(limit.value // 2, _MAX_ERROR_BYTES))
    if logger.isEnabledFor(level):
        logger.log(
            level, "job %r of type %r has failed as %r:\n%s", job.key, job.job_type, code, indented(text.decode())
        )
    return job, _native.FAIL, variables, (text, code.encode(errors="backslashreplace"), retry_ms)


def _traceback_of(error: BaseException) -> str:
    try:
        return "".join(traceback.format_exception(error))
    except Exception:
        # Formatting reads attributes that the exception's class may have broken.
        return "".join([*traceback.format_tb(error.__traceback__), type(error).__name__])


def _shorten(text: bytes, limit_bytes: int) -> bytes:
    """Keeps both ends, since the exception's type may be near either."""
    if len(text) <= limit_bytes:
        return text
    half = max((limit_bytes - len(_OMISSION)) // 2, 1)
    return (text[:half] + _OMISSION + text[-half:]).decode(errors="ignore").encode()


def send(client: Client, reports: list[Report]) -> None:
    """Makes one call for them all. A result that the C API refuses fails its own job, and the others go on."""
    rows, _results = _lay_out(reports)
    first = 0
    while first < len(reports):
        try:
            client.call_if_open(_native.gateway_report, _address(rows) + first * _LAYOUT.size, len(reports) - first)
            return
        except ValueError as error:
            first += vars(error)["index"] + 1
            job, _, _, failed = reports[first - 1]
            reason = f"the result is not valid: {error}" if failed is None else f"{error}\n\n{failed[0].decode()}"
            send(client, [failure(job, "invalid_result", reason)])


def _address(data: bytes) -> int:
    return ctypes.c_void_p.from_buffer(ctypes.c_char_p(data)).value or 0


def _lay_out(reports: list[Report]) -> tuple[bytes, bytes]:
    """Returns an array of jobstream_report, and the variables that it points into."""
    results = b"".join([report[2] for report in reports])
    rows = []
    at, row_size = _address(results), _LAYOUT.size
    for job, action, variables, failed in reports:
        size = len(variables)
        if failed is None:
            rows.append(_pack_head(row_size, job._id, action, False, False, at, size))
        else:
            error, code, retry_ms = failed
            details = (_address(error), len(error), _address(code), len(code), retry_ms or 0)
            rows.append(_LAYOUT.pack(row_size, job._id, action, False, retry_ms is not None, at, size, *details))
        at += size
    return b"".join(rows), results
