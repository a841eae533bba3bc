"""jobstream.h, declared for ctypes."""

import ctypes
import os
import struct
import sys
from collections.abc import Iterator, Sequence
from ctypes import POINTER, c_bool, c_char_p, c_double, c_int32, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

CONNECTED, DISCONNECTED, REFUSED, REJECTED, LEFT, ENDED = range(1, 7)
JOB, REVOKED = range(16, 18)
COMPLETED, FAILED, RETURNED, ABANDONED, PROGRESS, CONTROL = range(32, 38)
COMPLETE, FAIL, RELEASE = range(3)
ACCEPTED, DUPLICATE, BUSY = range(3)


def _fields(ctype: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, ctype) for name in names.split()]


class Bytes(ctypes.Structure):
    _fields_ = (("data", c_char_p), ("size", c_size_t))


class Key(ctypes.Structure):
    _fields_ = (("number", c_uint64), ("text", Bytes))


class Error(ctypes.Structure):
    _fields_ = (("code", c_char_p), ("message", c_char_p), ("index", c_size_t))


class Connection(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Bytes, "name namespace_name"),
        ("session_timeout_ms", c_uint64),
        *_fields(Bytes, "secret_key_file server_key_file second_server_key_file"),
    )


class Worker(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        *_fields(Bytes, "id job_type"),
        ("user_data", c_uint64),
        ("capacity", c_uint32),
        *_fields(c_bool, "paused auto_extend all_tenants reclaim_is_fixed"),
        *_fields(c_uint64, "reclaim_ms lease_ms"),
        *_fields(Bytes, "worker_name shares_capacity_with"),
        ("tenants", POINTER(Bytes)),
        ("tenant_count", c_size_t),
        ("fetch_variables", POINTER(Bytes)),
        ("fetch_variable_count", c_size_t),
    )


class GatewayEvent(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint64, "kind job user_data"),
        ("attempt", c_uint32),
        ("priority", c_int32),
        ("key", Key),
        *_fields(Bytes, "job_type tenant broker headers variables checkpoint endpoint code message"),
    )


class Report(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("job", c_uint64),
        ("action", c_uint32),
        *_fields(c_bool, "wants_fate has_retry_after"),
        *_fields(Bytes, "variables error code"),
        ("retry_after_ms", c_uint64),
    )


class BrokerOptions(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("endpoint", Bytes),
        ("group", c_void_p),
        ("term", c_uint64),
        *_fields(c_bool, "confirms create_namespace wants_progress wants_controls"),
        *_fields(c_size_t, "max_pending_jobs max_pending_bytes"),
        ("controls", POINTER(Bytes)),
        ("control_count", c_size_t),
    )


class Offer(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("key", Key),
        *_fields(Bytes, "job_type tenant headers variables checkpoint concurrency_key"),
        ("concurrency_limit", c_uint32),
        ("priority", c_int32),
        ("run", c_uint32),
        ("again", c_bool),
        ("stream", c_uint64),
    )


class BrokerEvent(ctypes.Structure):
    _fields_ = (
        ("kind", c_uint64),
        ("key", Key),
        ("run", c_uint64),
        *_fields(Bytes, "variables checkpoint"),
        *_fields(c_int64, "retry_after_ms waited_ms ran_ms"),
        *_fields(Bytes, "endpoint code message"),
    )


def layout(structure: Any) -> struct.Struct:
    """A structure as a flat row of numbers. The struct module converts those many times faster than ctypes does."""

    def codes(ctype: Any) -> Iterator[str]:
        if issubclass(ctype, ctypes.Structure):
            for field in ctype._fields_:
                yield from codes(field[1])
        else:
            yield "P" if ctype is c_char_p else ctype._type_

    return struct.Struct("".join(codes(structure)))


# The whole address space. `memory[address : address + size]` copies as ctypes.string_at does, without a foreign call.
memory: Any = (ctypes.c_char * sys.maxsize).from_address(0)


def text_at(address: int, size: int) -> str:
    return str(memory[address : address + size], "utf-8", "replace")


def lend(data: bytes) -> Bytes:
    """The result keeps `data` alive, and so does a structure that it is stored in."""
    return Bytes(data, len(data))


def array(items: Sequence[Bytes]) -> "ctypes.Array[Bytes]":
    return (Bytes * len(items))(*items)


def sized(structure: Any, **fields: object) -> Any:
    return structure(ctypes.sizeof(structure), **fields)


_library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libjobstream.so"))
_ErrorPointer = POINTER(Error)


def _declare(name: str, *parameters: Any, returns: Any = _ErrorPointer) -> Any:
    function = _library[f"jobstream_{name}"]
    function.argtypes, function.restype = parameters, returns
    return function


def version() -> str:
    return str(_declare("version", returns=c_char_p)(), "ascii")


free = _declare("free", c_void_p, returns=None)


class ClientFunctions:
    """The functions that gateways and brokers have alike."""

    def __init__(self, role: str, event: Any, *options: Any) -> None:
        self.role = role
        self.event = layout(event)
        self.new = _declare(f"{role}_new", *map(POINTER, options), POINTER(c_void_p))
        self.free = _declare(f"{role}_free", c_void_p, returns=None)
        self.fd = _declare(f"{role}_fd", c_void_p, returns=ctypes.c_int)
        self.poll = _declare(f"{role}_poll", c_void_p, c_void_p, c_size_t, c_size_t, POINTER(c_size_t))


gateway = ClientFunctions("gateway", GatewayEvent, Connection)
gateway_add_sidecar = _declare("gateway_add_sidecar", c_void_p, Bytes)
gateway_remove_sidecar = _declare("gateway_remove_sidecar", c_void_p, Bytes, c_uint64)
gateway_discover = _declare("gateway_discover", c_void_p, Bytes)
gateway_add_worker = _declare("gateway_add_worker", c_void_p, POINTER(Worker))
gateway_set_capacity = _declare("gateway_set_capacity", c_void_p, Bytes, c_uint32)
gateway_remove_worker = _declare("gateway_remove_worker", c_void_p, Bytes)
gateway_set_result_memory = _declare("gateway_set_result_memory", c_void_p, c_size_t)
gateway_close = _declare("gateway_close", c_void_p, c_uint64)
gateway_report = _declare("gateway_report", c_void_p, c_void_p, c_size_t)
gateway_extend = _declare("gateway_extend", c_void_p, c_uint64, c_uint64)
gateway_progress = _declare("gateway_progress", c_void_p, c_uint64, Bytes)
gateway_max_result_bytes = _declare("gateway_max_result_bytes", c_void_p, c_uint64, POINTER(c_size_t))

broker = ClientFunctions("broker", BrokerEvent, Connection, BrokerOptions)
broker_offer = _declare("broker_offer", c_void_p, POINTER(Offer), c_size_t, POINTER(ctypes.c_uint8))
broker_cancel = _declare("broker_cancel", c_void_p, POINTER(Key))
broker_confirm = _declare("broker_confirm", c_void_p, POINTER(Key), c_uint64)
broker_pause = _declare("broker_pause", c_void_p, Bytes, c_uint64)
broker_resume = _declare("broker_resume", c_void_p, Bytes)
broker_limit = _declare("broker_limit", c_void_p, Bytes, c_double)
broker_close = _declare("broker_close", c_void_p)
