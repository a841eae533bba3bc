"""The exceptions that the package raises, and those that a handler may."""

from collections.abc import Mapping
from typing import Any

from ._arguments import Duration


class Error(Exception):
    """A client cannot be used. Bad arguments raise ValueError or TypeError instead.

    `code` is "closed", "forked", "system", or the code with which a sidecar has refused the client.
    """

    def __init__(self, message: str, code: str = "") -> None:
        super().__init__(message)
        self.code = code


class Deposed(Error):
    """A broker with a higher term has taken over this one's name."""


class Failure(Exception):
    """Raise it in a handler to fail the job with this message. Whether to retry is the broker's decision.

    A subclass may set `code` and `retry_after` as class attributes.
    """

    code: str = ""
    retry_after: Duration | None = None
    variables: Mapping[str, Any] | None = None

    def __init__(
        self,
        message: str = "",
        *,
        code: str | None = None,
        retry_after: Duration | None = None,
        variables: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(message)
        if code is not None:
            self.code = code
        if retry_after is not None:
            self.retry_after = retry_after
        if variables is not None:
            self.variables = variables


class Release(Exception):
    """Raise it in a handler to send the job to the back of its queue. That counts as no lost attempt."""
