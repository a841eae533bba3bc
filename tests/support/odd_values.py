"""Valid MessagePack that the sidecar passes on, and that some decoder refuses."""

import msgpack

ODD_VALUES = {
    "invalid UTF-8": b"\xa2\xff\xfe",
    "invalid UTF-8 in a key": b"\x81\xa1\xff\x01",
    "integer key": b"\x81\x01\x02",
    "binary key": b"\x81\xc4\x01k\x02",
    "array key": b"\x81\x91\x01\x02",
    "map key": b"\x81\x80\x02",
    "timestamp of one byte": b"\xd4\xff\x00",
    "timestamp with too many nanoseconds": b"\xd7\xff" + b"\xff" * 8,
    "timestamp far away": b"\xc7\x0c\xff" + bytes(4) + b"\x7f" + b"\xff" * 7,
    "reserved extension": b"\xd4\xfe\x00",
    "__proto__": b"\x81\xa9__proto__\x01",
    "NaN": b"\xca\x7f\xc0\x00\x00",
    "deepest nesting": b"\x91" * 124 + b"\x01",
}
PLACEHOLDER = "an odd value goes here"


def call_with(peer, value, op, **fields):
    """Sends a request in which the bytes `value` stand for each PLACEHOLDER."""
    request = msgpack.packb({"op": op, "session": peer.session, **fields})
    peer.dealer.send(request.replace(msgpack.packb(PLACEHOLDER), value))
    reply = peer.reply()
    assert reply["op"] == "ok", reply


def refusals_of_gateway(broker, field):
    """Offers each odd value in `field` of a `square` job, between two plain ones. Returns those that fail."""
    refused = set()
    for name, value in ODD_VALUES.items():
        keys = [f"{field} before {name}", f"{field} with {name}", f"{field} after {name}"]
        jobs = [{"key": key, "job_type": "square", "variables": {"n": 3}} for key in keys]
        jobs[1][field] = {"n": 3, "odd": PLACEHOLDER}
        call_with(broker, value, "offer", jobs=jobs)
        events = {event["key"]: event for event in broker.take_events(3)}
        before, odd, after = (events[key] for key in keys)
        assert before["variables"] == after["variables"] == {"square": 9}, name
        if odd["event"] == "failed":
            refused.add(name)
        else:
            assert odd["variables"] == {"square": 9}, name
    return refused
