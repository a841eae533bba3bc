"""A proxy that delays what clients send, or that hangs up on the connections which a test chooses."""

import socket
import time

from support.proxy import Proxy


class Meddler(Proxy):
    def __init__(self, target, delay_s=0, cuts=lambda _bytes: False, first_piece_bytes=1):
        """Each piece that a client sends waits for `delay_s`, and ends the connection if `cuts` says so.

        The server's first `first_piece_bytes` reach the client together.
        """
        self.delay_s, self.cuts, self._first_piece_bytes = delay_s, cuts, first_piece_bytes
        super().__init__(target)

    def _read_client(self, client):
        for data in self._read(client):
            if self.cuts(data):
                return
            time.sleep(self.delay_s)
            yield data

    def _read_server(self, server):
        yield server.recv(self._first_piece_bytes, socket.MSG_WAITALL)
        yield from self._read(server)
