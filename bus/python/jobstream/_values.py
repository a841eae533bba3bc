"""Variables, headers and progress: maps with string keys, as MessagePack."""

from collections.abc import Mapping
from typing import Any

import msgpack

from ._native import memory


def _as_dict(value: object) -> dict[Any, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, int):
        raise OverflowError("MessagePack has no int of over 64 bits")
    raise TypeError(f"MessagePack has no type for {type(value).__name__}")


def pack(name: str, value: object) -> bytes:
    """Raises TypeError or ValueError. The C API checks the keys and the depth."""
    if value is None:
        return b""
    if type(value) is not dict and not isinstance(value, Mapping):
        raise TypeError(f"{name} must be a mapping with string keys or None, not {type(value).__name__}")
    try:
        packed: bytes = msgpack.Packer(default=_as_dict).pack(value)
    except Exception as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be packed: {error}") from None
    return packed


def unpack(name: str, address: int, size: int) -> dict[str, Any]:
    """Raises ValueError for what is valid on the wire but not in Python, such as a str that is not UTF-8."""
    if size <= 1:
        return {}
    try:
        value: dict[str, Any] = msgpack.unpackb(memory[address : address + size], strict_map_key=False)
    except Exception as error:
        raise ValueError(f"Python cannot decode {name}: {type(error).__name__}: {error}") from None
    return value
