"""A request gets the same code as in a release, and a reply with all of its fields. The release says what those are."""

import copy

import pytest
import zmq
from compat.versions import CURRENT, fields_of
from support.wire import Peer, hello

PROPERTIES = {"lease_ms": 1000, "worker_name": "n", "fetch_variables": ["a"], "tenants": ["x"], "reclaim_ms": 1}
OFFER = {"key": 1, "job_type": "u", "tenant": "x", "headers": {}, "variables": {}, "again": False, "stream": 9}
REQUESTS = {
    "hello": hello("broker", "other", namespace="default", create=False, progress=True),
    "heartbeat": {},
    "add_worker": {"gateway": "peer", "job_type": "t", "capacity": 1, "properties": PROPERTIES},
    "reclaim": {"jobs": [{"broker": "absent", "key": 1, "lease_ms": 1000}]},
    "complete": {"jobs": [{"lease": 0, "variables": {}}]},
    "fail": {"jobs": [{"lease": 0, "error": "e", "code": "c", "retry_after_ms": 1, "variables": {}}]},
    "release": {"jobs": [{"lease": 0}]},
    "extend": {"jobs": [{"lease": 0, "lease_ms": 1000}]},
    "remove_worker": {"gateway": "peer", "job_type": "t", "properties": PROPERTIES},
    "remove_workers": {"gateway": "peer"},
    "offer": {"jobs": [OFFER]},
    "cancel": {"keys": [1]},
    "find_workers": {"job_type": "t", "tenant": "x"},
    "find_job": {"key": 1},
    "status": {},
    "evict": {"gateway": "absent", "epoch": "e"},
    "teleport": {},
    "unknown": {},
}
ODD_VALUES = [None, True, -1, 0, 2**64 - 1, 1.5, "", "a b", "x" * 2000, b"x", [], [None], {}, {"a": None}]


def variants_of(value):
    """The value with one part of it left out or replaced, in every way."""
    for place in value if isinstance(value, dict) else range(len(value)):
        shorter = copy.copy(value)
        part = shorter.pop(place)
        yield shorter
        for other in [*ODD_VALUES, *(variants_of(part) if isinstance(part, dict | list) else [])]:
            changed = copy.copy(value)
            changed[place] = other
            yield changed


@pytest.fixture
def context():
    with zmq.Context() as made:
        yield made
        made.destroy(linger=0)


@pytest.mark.parametrize("role", ["gateway", "broker", "operator"])
def test_every_request_gets_the_same_answer(lab, release, context, role):
    sidecars = [lab.sidecar(program=version.program) for version in (release, CURRENT)]
    peers = [Peer(context, sidecar.endpoint).hello(role, "peer") for sidecar in sidecars]

    def ask(peer, request):
        peer.send_body({name: peer.session if value == "SESSION" else value for name, value in request.items()}, "w1")
        return peer.reply()

    codes = set()
    for op, arguments in REQUESTS.items():
        valid = {"op": op, "id": 7, "session": "SESSION", **arguments}
        for request in [*variants_of(valid), valid]:
            old, new = (ask(peer, request) for peer in peers)
            assert (new.get("code"), new.get("id")) == (old.get("code"), old.get("id")), (request, old, new)
            assert fields_of(old) <= fields_of(new), (request, old, new)
            codes.add(old.get("code", "ok"))
    assert {"ok", "invalid", "forbidden", "unknown_op", "unknown_session"} <= codes
