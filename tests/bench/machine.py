"""What a run was measured on, and with."""

import os
import platform
import re
import subprocess
from pathlib import Path

from .processes import JOBSTREAM
from .servers import NATS_SERVER


def _version(*command: object) -> str:
    output = subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout
    found = re.search(r"\d+(\.\d+)+", output)
    return found[0] if found else output.strip()


def versions() -> dict[str, str]:
    return {
        "jobstream": _version(JOBSTREAM, "--version"),
        "nats-server": _version(NATS_SERVER, "--version"),
        "redis-server": _version("redis-server", "--version"),
        **{library: _version("pkg-config", "--modversion", library) for library in ("libnats", "hiredis", "libzmq")},
    }


def hardware() -> dict[str, str | float]:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_gib": round(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30, 1),
        "kernel": f"{platform.system()} {platform.release()}",
        "load_average_at_start": round(os.getloadavg()[0], 2),
    }
