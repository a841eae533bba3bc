import pytest
import zmq
from support.wire import Peer


@pytest.fixture
def connect():
    """connect(endpoint) makes a bare peer."""
    context = zmq.Context()
    context.max_sockets = 8192
    peers = []  # a peer that is collected hangs up

    def make(endpoint, **options):
        peers.append(Peer(context, endpoint, **options))
        return peers[-1]

    yield make
    context.destroy(linger=0)
