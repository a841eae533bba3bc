"""A loopback TCP proxy that is slow, or that hangs up on the connections which a test chooses."""

import contextlib
import socket
import threading
import time


class Meddler(contextlib.AbstractContextManager):
    def __init__(self, target, delay_s=0, cuts=lambda _bytes: False, first_piece_bytes=1):
        """Each piece that a client sends waits for `delay_s`, and ends the connection if `cuts` says so.

        The server's first `first_piece_bytes` reach the client together.
        """
        host, port = target.removeprefix("tcp://").rsplit(":", 1)
        self._target, self.delay_s, self.cuts = (host, int(port)), delay_s, cuts
        self._first_piece_bytes = first_piece_bytes
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(self._target) as server:
            back = threading.Thread(target=self._carry_back, args=(server, client), daemon=True)
            back.start()
            self._carry_forth(client, server)
            # If the sockets closed first, that thread could use a descriptor that is another connection's by then.
            back.join()

    def _carry_forth(self, client, server):
        with contextlib.suppress(OSError):
            while (data := client.recv(1 << 16)) and not self.cuts(data):
                time.sleep(self.delay_s)
                server.sendall(data)
        with contextlib.suppress(OSError):
            server.shutdown(socket.SHUT_RDWR)

    def _carry_back(self, server, client):
        with contextlib.suppress(OSError):
            client.sendall(server.recv(self._first_piece_bytes, socket.MSG_WAITALL))
            while data := server.recv(1 << 16):
                client.sendall(data)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)
