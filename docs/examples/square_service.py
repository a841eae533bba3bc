"""A web service that squares numbers, for `jobstream work --type square --url http://127.0.0.1:8080/`."""

import json
import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Square(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        variables = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"square": variables["n"] ** 2}).encode())


port = int(sys.argv[1]) if len(sys.argv) > 1 else 8080
ThreadingHTTPServer(("127.0.0.1", port), Square).serve_forever()
