"""The fault suite's web service, for `work --url`: service.py GATE PORT. test_faults.py says what a driver does."""

import os
import select
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class WaitForGate(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        variables = self.rfile.read(int(self.headers["Content-Length"]))
        self.tell("started")
        while not os.path.exists(sys.argv[1]):
            # All that can come now is the end of the connection.
            if select.select([self.connection], [], [], 0.01)[0]:
                return self.tell("stopped")
        self.send_response(200)
        self.send_header("Content-Length", len(variables))
        self.end_headers()
        self.wfile.write(variables)

    def tell(self, what):
        os.write(1, f"{what} {self.headers['Jobstream-Key']}\n".encode())


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), WaitForGate).serve_forever()
