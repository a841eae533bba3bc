"""A web service for `jobstream work --url`.

As a program, `service.py PORT LOG` completes each job after its `sleep_s`, and crashes on one that has `poison`.
"""

import contextlib
import json
import os
import select
import socket
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def setup(self):
        if self.server.tls:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.server.sockets.append(self.request)
        super().setup()

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"]))
        self.variables = json.loads(self.body)
        self.key, self.attempt = self.headers["Jobstream-Key"], int(self.headers["Jobstream-Attempt"])
        self.at = time.monotonic()
        # One handler serves all the requests of a connection, so this keeps a copy.
        self.server.requests.append(type("Seen", (), vars(self)))
        self.server.answer(self)

    def reply(self, status=200, body=b"", headers=()):
        lines = [f"HTTP/1.1 {status} Any", f"Content-Length: {len(body)}", *headers, "", ""]
        self.wfile.write("\r\n".join(lines).encode() + body)

    def hang_up(self):
        self.close_connection = True

    def wait_until_readable(self):
        """That is the next request, or the end of the connection."""
        select.select([self.request], [], [])

    def log_message(self, *_):
        pass


def echo(request):
    request.reply(body=request.body)


class Service(ThreadingHTTPServer):
    """`address` is a port or a Unix socket's path. `answer(request)` runs on the thread of the request's connection."""

    request_queue_size = 512

    def __init__(self, address, answer=echo, tls=None):
        self.answer, self.tls, self.requests, self.sockets = answer, tls, [], []
        is_port = isinstance(address, int)
        self.address_family = socket.AF_INET if is_port else socket.AF_UNIX
        self.url = f"{'https' if tls else 'http'}://{f'127.0.0.1:{address}' if is_port else 'service'}/jobs"
        super().__init__(("127.0.0.1", address) if is_port else str(address), Request)
        self.start()

    def start(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def server_bind(self):
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.socket.bind(self.server_address)

    def handle_error(self, *arguments):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(*arguments)

    def shutdown_request(self, request):
        request.close()

    def stop(self):
        self.shutdown()
        self.socket.close()
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.stop()


def main(port, log_path):
    def answer(request):
        with open(log_path, "a") as log:
            log.write(f"{request.key}\n")
        time.sleep(request.variables.get("sleep_s", 0))
        if request.variables.get("poison"):
            os._exit(1)
        request.reply()

    Service(int(port), answer)
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
