"""Joins OpenTelemetry's traces. It is imported only if that is installed."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from opentelemetry import context, propagate, trace

from . import _native
from ._errors import Release
from ._job import Handler, Job

_tracer = trace.get_tracer("jobstream", _native.version())


def with_trace(headers: Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    """Adds the current trace to an offer's headers, unless they name one."""
    current: dict[str, str] = {}
    propagate.inject(current)
    if not current or headers is None:
        return current or headers
    if not isinstance(headers, Mapping) or any(str(name).lower() == "traceparent" for name in headers):
        return headers
    return {**current, **headers}


def traced(handler: Handler, is_async: bool) -> Handler:
    async def traced_async(job: Job) -> object:
        with _span(job):
            return await handler(job)

    def traced_plain(job: Job) -> object:
        with _span(job):
            return handler(job)

    return traced_async if is_async else traced_plain


@contextlib.contextmanager
def _span(job: Job) -> Iterator[None]:
    carrier = {str(name).lower(): value for name, value in job.headers.items() if isinstance(value, str)}
    attributes: dict[str, str | int] = {
        "messaging.system": "jobstream",
        "messaging.operation.type": "process",
        "messaging.destination.name": job.job_type,
        "messaging.message.id": str(job.key),
        "jobstream.tenant": job.tenant,
        "jobstream.attempt": job.attempt,
    }
    released = None
    # From an empty context, or a job without a trace would join the one in which the gateway was started.
    token = context.attach(propagate.extract(carrier, context.Context()))
    try:
        with _tracer.start_as_current_span(
            f"process {job.job_type}", kind=trace.SpanKind.CONSUMER, attributes=attributes
        ):
            try:
                yield
            except Release as release:
                released = release  # It is no error, so the span must not see it.
    finally:
        context.detach(token)
    if released is not None:
        raise released
