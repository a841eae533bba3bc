"""The variables that the C++ producer sends, for the programs that must send the same."""

import base64
from dataclasses import dataclass

from .processes import Rig


@dataclass(frozen=True)
class Payload:
    msgpack: bytes
    json: bytes


def read_payload(rig: Rig, shape: str) -> Payload:
    event = rig.spawn(rig.driver, "jobstream", "payload", "--shape", shape).expect("payload")
    return Payload(base64.b64decode(event["msgpack"]), event["json"].encode())
