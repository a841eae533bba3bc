"""Proxies between a pod and its database, which delay or lose what a test chooses."""

import socket
import threading

from support.proxy import Proxy


class DatabaseProxy(Proxy):
    def __init__(self, database):
        super().__init__(f"127.0.0.1:{database.server.port}")
        self.url = database.server.url(database.name, self.endpoint.rsplit(":", 1)[1])


class Dam(DatabaseProxy):
    """While it is shut, what clients send waits in it, and arrives later even if they have hung up."""

    def __init__(self, database):
        self.is_open = threading.Event()
        self.is_open.set()
        super().__init__(database)

    def _read_client(self, client):
        for data in self._read(client):
            self.is_open.wait()
            yield data


class Deaf(DatabaseProxy):
    """Loses the answer to the first statement that has `word`, with its connection."""

    def __init__(self, database, word):
        self.word, self.has_lost = word, False
        super().__init__(database)

    def _read_client(self, client):
        for data in self._read(client):
            if self.word in data and not self.has_lost:
                self.has_lost = True
                client.shutdown(socket.SHUT_WR)
            yield data


class Stall(DatabaseProxy):
    """Stands for a node that dies between the packet that ends a statement with `word` and that of its COMMIT."""

    def __init__(self, database, word):
        self.word, self.has_stalled = word, False
        super().__init__(database)

    def _read_client(self, client):
        has_seen_word = False
        for data in self._read(client):
            has_seen_word |= self.word in data
            if self.has_stalled:
                continue
            if has_seen_word and b"COMMIT\0" in data:
                self.has_stalled = True
                data = data[: data.rindex(b"COMMIT\0")]
            yield data
