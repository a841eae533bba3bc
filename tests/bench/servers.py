"""Starts each system's server on free loopback ports, and its clients."""

import http.client
import json
import re
import shutil
import socket
import subprocess
from dataclasses import dataclass
from typing import Any

from .processes import PATIENCE_S, Process, Rig, free_ports

# Debian keeps these in a folder that only root has on its path.
NATS_SERVER, NGINX = (shutil.which(name) or f"/usr/sbin/{name}" for name in ("nats-server", "nginx"))


def get(port: int, path: str) -> str:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_S)
    try:
        connection.request("GET", path)
        return connection.getresponse().read().decode()
    finally:
        connection.close()


@dataclass
class Server:
    rig: Rig
    system: str
    process: Process
    client_flags: list[str]

    def client(self, role: str, *flags: object) -> Process:
        return self.rig.spawn(self.rig.driver, self.system, role, *self.client_flags, *flags)


@dataclass
class Sidecar(Server):
    listen: str
    push: str
    http_port: int

    def get(self, path: str) -> str:
        return get(self.http_port, path)

    def status(self) -> dict[str, Any]:
        return dict(json.loads(self.get("/status"))["namespaces"][0])

    def metric(self, name: str) -> int:
        values = re.findall(rf"^jobstream_{name}(?:\{{.*\}})? (\S+)$", self.get("/metrics"), re.MULTILINE)
        return round(sum(map(float, values)))

    def wait_for_metric(self, name: str, value: int) -> None:
        self.process.until(f"{name} is {value}", lambda: self.metric(name) == value, pause_s=0.02)

    def wait_for_gateways(self, count: int) -> None:
        """Returns once exactly this many could be pushed a job."""

        def serving() -> int:
            return sum(1 for gateway in self.status()["gateways"] if gateway["subscribed"] and gateway["streams"])

        self.process.until(f"{count} gateways serve", lambda: serving() == count)


def wait_for_port(process: Process, port: int) -> None:
    def listening() -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process.until("listening", listening)


def _make_keys(rig: Rig) -> tuple[list[str], list[str]]:
    """Returns the sidecar's flags and its clients'."""
    sidecar, client, authorized = (rig.folder / name for name in ("sidecar", "client", "authorized_keys"))
    subprocess.run([rig.jobstream, "keygen", sidecar], check=True, capture_output=True)
    public_key = subprocess.run([rig.jobstream, "keygen", client], check=True, capture_output=True, text=True).stdout
    authorized.write_text(f"gateway,broker default {public_key}")
    return (
        ["--secret-key", f"{sidecar}.key_secret", "--authorized-keys", str(authorized)],
        ["--secret-key", f"{client}.key_secret", "--server-key", f"{sidecar}.key"],
    )


def start_sidecar(rig: Rig, *flags: object, curve: bool = False) -> Sidecar:
    ports = free_ports(3)
    listen, push, web = (f"127.0.0.1:{port}" for port in ports)
    own_keys, client_keys = _make_keys(rig) if curve else ([], [])
    addresses = ["--listen", f"tcp://{listen}", "--push", f"tcp://{push}", "--http", web]
    process = rig.spawn(rig.jobstream, "serve", *addresses, *own_keys, *flags, keep_output=True)
    wait_for_port(process, ports[2])
    return Sidecar(rig, "jobstream", process, ["--server", listen, *client_keys], listen, push, ports[2])


def start_peer(rig: Rig, system: str) -> Server:
    port, push_port = free_ports(2)
    client_flags = ["--server", f"127.0.0.1:{port}"]
    command: list[object]
    if system == "relay":
        client_flags += ["--push", f"127.0.0.1:{push_port}"]
        command = [rig.driver, "relay", "server", *client_flags]
    elif system == "redis":
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", rig.folder]
    else:
        config = rig.folder / "nats.conf"
        config.write_text("max_payload: 2MB\n")
        command = [NATS_SERVER, "--config", config, "--addr", "127.0.0.1", "--port", port]
        if system == "jetstream":
            command += ["--jetstream", "--store_dir", rig.folder]
    process = rig.spawn(*command, keep_output=True)
    wait_for_port(process, port)
    return Server(rig, system, process, client_flags)
