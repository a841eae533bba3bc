"""A loopback TCP proxy whose connections a test can slow down, cut, refuse, or leave open and silent."""

import contextlib
import socket
import threading
import time


class Proxy(contextlib.AbstractContextManager):
    def __init__(self, target, bytes_per_second=None):
        self.bytes_per_second, self.forwarded_bytes = bytes_per_second, 0
        host, port = target.removeprefix("tcp://").rsplit(":", 1)
        self._target = (host, int(port))
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._lock = threading.Lock()
        self._sockets, self._silenced = set(), set()
        self._is_down = False
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()

    def cut(self):
        with self._lock:
            for each in self._sockets:
                _hang_up(each)

    @contextlib.contextmanager
    def down(self):
        """Cuts the connections there are, and each new one until the block ends."""
        self._is_down = True
        self.cut()
        yield
        self._is_down = False

    def silence(self):
        """The connections there are now carry nothing more, not even their end. New ones work."""
        with self._lock:
            self._silenced |= self._sockets

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            with self._lock:
                if self._is_down:
                    return
                self._sockets |= {client, server}
            back = threading.Thread(target=self._forward, args=(server, client, self._read_server), daemon=True)
            back.start()
            self._forward(client, server, self._read_client)
            # If the sockets closed first, that thread could use a descriptor that is another connection's by then.
            back.join()
            with self._lock:
                self._sockets -= {client, server}

    def _read(self, source):
        while data := source.recv(1 << 13 if self.bytes_per_second else 1 << 16):
            yield data

    # A subclass overrides these to meddle with one direction.
    _read_client = _read_server = _read

    def _forward(self, source, sink, read):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in read(source):
                if source not in self._silenced:
                    sink.sendall(data)
                    self.forwarded_bytes += len(data)
                if rate := self.bytes_per_second:
                    time.sleep(len(data) / rate)
        if source not in self._silenced:
            _hang_up(sink)


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
