"""What a run was measured on, and with."""

import json
import os
import platform
import re
import subprocess
from collections.abc import Collection
from pathlib import Path

from .postgres.queues import SOURCES, built_peer
from .processes import JOBSTREAM
from .servers import NATS_SERVER, NGINX
from .virtualenvs import pinned_version


def _version(*command: object) -> str:
    output = subprocess.check_output([str(word) for word in command], stderr=subprocess.STDOUT, text=True)
    found = re.search(r"\d+(\.\d+)+", output)
    return found[0] if found else output.strip()


def _postgres_peers() -> dict[str, str]:
    graphile, river = built_peer("graphile-worker"), built_peer("river")
    return {
        "graphile-worker": json.loads((graphile / "package.json").read_text())["dependencies"]["graphile-worker"],
        "graphile-worker's node": _version(graphile / "node", "--version"),
        "river": (river / "go.mod").read_text().partition("github.com/riverqueue/river v")[2].split()[0],
        "river's go": _version(SOURCES / "build-peer.sh", "river", "version"),
    }


def versions(rows: Collection[str]) -> dict[str, str]:
    found = {
        "jobstream": _version(JOBSTREAM, "--version"),
        "nats-server": _version(NATS_SERVER, "--version"),
        "redis-server": _version("redis-server", "--version"),
        **{library: _version("pkg-config", "--modversion", library) for library in ("libnats", "hiredis", "libzmq")},
    }
    if "python" in rows:
        found["python"] = platform.python_version()
        found |= {name: pinned_version(name) for name in ("celery", "arq", "nats-py", "uvloop")}
    if "url" in rows:
        found |= {"node": _version("node", "--version"), "nginx": _version(NGINX, "-v")}
        # wrk has no flag that prints its version and succeeds.
        found["wrk"] = _version("dpkg-query", "--show", "wrk")
        found["libcurl"] = _version("pkg-config", "--modversion", "libcurl")
    if any(row.startswith("pg-") for row in rows):
        found["postgresql"] = _version("psql", "--version")
    if {"pg-backlog", "pg-latency", "pg-recovery"} & set(rows):
        found |= _postgres_peers()
    return found


def hardware() -> dict[str, str | float]:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "kernel": f"{platform.system()} {platform.release()}",
        "load_average_at_start": round(os.getloadavg()[0], 2),
    }
