"""A Redis server with the streams that the example adapter uses."""

import json
import subprocess

from support.lab import free_port, until


class Redis:
    results_stream = "results"

    def __init__(self, lab, *flags):
        self.port = free_port()
        self.server = lab.spawn(
            "redis-server", "--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", lab.folder, *flags
        )
        until(lambda: "Ready to accept connections" in self.server.stdout())

    def cli(self, *arguments, **options):
        command = ["redis-cli", "-2", "-h", "127.0.0.1", "-p", str(self.port), *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=30, **options).stdout

    def call(self, *commands):
        return [json.loads(line) for line in self.cli("--json", input="\n".join(commands)).splitlines()]

    def clients(self):
        """The fields of CLIENT LIST for each client but the one that asks."""
        clients = (
            dict(field.split("=", 1) for field in line.split()) for line in self.cli("CLIENT", "LIST").splitlines()
        )
        return [client for client in clients if client and client["cmd"] != "client|list"]

    def add(self, *jobs):
        """Takes pairs of job type and variables, and returns their entries' IDs."""
        return self.call(*(f"XADD jobs * job_type {kind} variables '{json.dumps(values)}'" for kind, values in jobs))

    def pending_count(self):
        return self.call("XPENDING jobs jobstream")[0][0]

    def result_count(self):
        return self.call(f"XLEN {self.results_stream}")[0]

    def results(self):
        """Triples of entry ID, outcome and detail."""
        return [tuple(fields[1::2]) for _, fields in self.call(f"XRANGE {self.results_stream} - +")[0]]


class ClusterNode(Redis):
    results_stream = "{jobs}:results"

    def __init__(self, lab):
        self.bus_port = free_port()
        flags = ["--cluster-port", self.bus_port, "--cluster-config-file", f"nodes-{self.bus_port}.conf"]
        super().__init__(lab, "--cluster-enabled", "yes", *flags)


def start_cluster(lab):
    """Returns two nodes, of which the first has every slot."""
    owner, other = ClusterNode(lab), ClusterNode(lab)
    owner.call("CLUSTER ADDSLOTSRANGE 0 16383", f"CLUSTER MEET 127.0.0.1 {other.port} {other.bus_port}")
    until(lambda: all("cluster_state:ok" in node.cli("CLUSTER", "INFO") for node in (owner, other)))
    return owner, other
