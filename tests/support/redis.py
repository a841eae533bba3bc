"""A Redis server with the streams that the example adapter uses."""

import json
import subprocess

from support.lab import free_port, until


class Redis:
    def __init__(self, lab):
        self.port = free_port()
        self.server = lab.spawn(
            "redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", lab.folder
        )
        until(lambda: "Ready to accept connections" in self.server.stdout())

    def call(self, *commands):
        client = ["redis-cli", "-2", "--json", "-h", "127.0.0.1", "-p", str(self.port)]
        done = subprocess.run(client, input="\n".join(commands), capture_output=True, text=True, check=True, timeout=30)
        return [json.loads(line) for line in done.stdout.splitlines()]

    def add(self, *jobs):
        """Takes pairs of job type and variables, and returns their entries' IDs."""
        return self.call(*(f"XADD jobs * job_type {kind} variables '{json.dumps(values)}'" for kind, values in jobs))

    def pending_count(self):
        return self.call("XPENDING jobs jobstream")[0][0]

    def result_count(self):
        return self.call("XLEN results")[0]

    def results(self):
        """Triples of entry ID, outcome and detail."""
        return [tuple(fields[1::2]) for _, fields in self.call("XRANGE results - +")[0]]
