"""What gateway.py, broker.py and tap.py share."""

import io
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import msgpack
import zmq

Map = dict[str, Any]


class Undecodable(str):
    """Stands for a user's map that msgpack refuses, and says why."""


def decode(message: bytes) -> Map:
    """Decodes each user's map on its own, so that a refused one costs no other job."""
    reader = msgpack.Unpacker(io.BytesIO(message))

    def read_map() -> Map:
        names = (reader.unpack() for _ in range(reader.read_map_header()))
        return {name: read_field(name) for name in names}

    def read_field(name: str) -> Any:
        if name in ("groups", "jobs", "events"):
            return [read_map() for _ in range(reader.read_array_header())]
        start = reader.tell()
        reader.skip()  # finds the end of any value, since it builds nothing
        try:
            return msgpack.unpackb(message[start : reader.tell()], strict_map_key=False)
        except (ValueError, TypeError) as error:
            return Undecodable(f"undecodable {name}: {error}")

    return read_map()


def reconnect_until_done(endpoint: str, run_session: Callable[[], None]) -> None:
    """In doubt, opens a new session: at once the first time, and then after pauses that grow."""
    pause_s = 0.0
    while True:
        started_at = time.monotonic()
        try:
            return run_session()
        except (ConnectionError, zmq.Again) as doubt:
            print(f"opening a new session with {endpoint}: {doubt}", file=sys.stderr)
        pause_s = 0.0 if time.monotonic() - started_at > 5 else pause_s
        time.sleep(pause_s * random.uniform(0.5, 1))
        pause_s = min(2 * pause_s + 0.05, 2)
