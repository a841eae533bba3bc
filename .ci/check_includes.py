"""Checks includes against the table in docs/architecture.md. The compiler cannot: all headers are in reach."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODEC = ["codec/", "jobstream/control", "jobstream/key", "jobstream/properties", "jobstream/value"]
# Headers alone, so that the installed client library links none of them.
CODEC_LIBRARIES = ["boost/", "msgpack/", "rapidjson/", "utf8.h"]
CONTAINERS = ["boost/core/", "boost/intrusive/", "boost/smart_ptr/"]
CORE_LIBRARIES = [*CONTAINERS, "absl/", "boost/endian/", "boost/range/", "boost/uuid/"]
SYSTEM = ["sys/", "netinet/", "fcntl.h", "malloc.h", "netdb.h", "poll.h", "pthread.h", "pwd.h", "unistd.h"]
RUNNER = [*CODEC, *SYSTEM, "sched.h", "absl/", "bus/zmq/descriptor", "jobstream/gateway"]
RUNNER_BASE = [f"sidecar/runner/{name}." for name in ("resources", "result", "runner")]
# From the bottom up. Each may include those before it.
CORE_ROOMS = [
    f"sidecar/core/{room}/"
    for room in [
        "model",
        "queues",
        "workers",
        "output",
        "sessions",
        "controls",
        "jobs",
        "cluster",
        "dispatch",
        "inspect",
    ]
]

# What each folder may include beside its own headers and the standard library's. The first rule that matches counts.
ALLOWED = {
    "codec/include/": ["jobstream/"],
    "bus/include/": ["jobstream/"],
    "codec/base/": [*CODEC_LIBRARIES, "jobstream/key"],
    "codec/msgpack/": [*CODEC_LIBRARIES, "codec/base/", "jobstream/key", "jobstream/value"],
    "codec/messages/": [*CODEC, "boost/"],
    "bus/zmq/": [*CODEC, *SYSTEM, "zmq."],
    "bus/session/": [*CODEC, *CONTAINERS, "jobstream/"],
    "bus/gateway/": [*CODEC, *CONTAINERS, "jobstream/", "bus/session/"],
    "bus/broker/": [*CODEC, *CONTAINERS, "jobstream/", "bus/session/"],
    "bus/runtime/": [*CODEC, *SYSTEM, "bus/", "jobstream/"],
    "bus/c/": [*CODEC, "jobstream.h", "jobstream/", "bus/runtime/"],
    **{room: [*CODEC, *CORE_LIBRARIES, *CORE_ROOMS[:index]] for index, room in enumerate(CORE_ROOMS)},
    "sidecar/core/": [*CODEC, *CORE_ROOMS],
    "sidecar/server/": [
        *(*CODEC, *SYSTEM, "bus/zmq/", "sidecar/core/"),
        *("absl/", "event2/", "fmt/", "prometheus/", "linux/tcp.h", "status_page.inc"),
    ],
    "sidecar/activator/postgres/": [
        *(*CODEC, "bus/zmq/descriptor", "jobstream/broker", "absl/", "boost/endian/", "fmt/"),
        *("sidecar/server/http_server", "sidecar/server/log.", "sidecar/server/metric_families"),
        *("libpq-fe.h", "postgres_ext.h", "migrations.inc"),
    ],
    "sidecar/activator/": [*CODEC, *SYSTEM, "bus/zmq/descriptor", "jobstream/broker"],
    "sidecar/runner/command/": [*RUNNER, *RUNNER_BASE],
    "sidecar/runner/http/": [*RUNNER, *RUNNER_BASE, "curl/", "dlfcn.h", "utf8.h"],
    "sidecar/runner/": RUNNER,
    "sidecar/cli/main.cpp": ["sidecar/cli/"],
    "sidecar/cli/monitoring.": ["sidecar/cli/", "sidecar/server/log.", "bus/zmq/endpoint", "absl/"],
    "sidecar/cli/postgres/": [*CODEC, *SYSTEM, "sidecar/activator/postgres/", "sidecar/cli/", "absl/", "fmt/"],
    "sidecar/cli/startup.cpp": [*SYSTEM, "sidecar/cli/", "sidecar/runner/resources"],
    "sidecar/cli/commands/": [
        *(*CODEC, *SYSTEM, "jobstream/", "absl/", "CLI/", "fmt/"),
        *("sidecar/activator/", "sidecar/cli/", "sidecar/runner/", "sidecar/server/"),
        *("bus/runtime/operator_client", "bus/runtime/tap", "bus/zmq/descriptor", "bus/zmq/endpoint", "bus/zmq/keys"),
    ],
    "sidecar/cli/": [
        *(*CODEC, *SYSTEM, "jobstream/", "absl/", "CLI/", "fmt/", "utf8.h"),
        *("bus/runtime/operator_client", "bus/zmq/endpoint", "bus/zmq/name_watcher"),
    ],
    "docs/examples/": [*SYSTEM, "jobstream/", "hiredis.h"],
}
STATE_MACHINES = (
    *("codec/", "bus/session/", "bus/gateway/", "bus/broker/", "sidecar/core/"),
    *(f"sidecar/activator/postgres/{name}." for name in ("lane", "read_ahead", "unread_ranges", "verdict")),
)
THREADS_OR_CLOCKS = re.compile(r"<(thread|mutex|future|condition_variable)>|_clock::now|Clock::now")


def folder_of(path: str) -> str | None:
    return next((folder for folder in ALLOWED if path.startswith(folder)), None)


def problems_in(path: str) -> list[str]:
    folder = folder_of(path)
    if folder is None:
        return [f"{path}: its folder has no rule"]
    text = (ROOT / path).read_text()
    headers = re.findall(r'^#include [<"](.*[./].*)[>"]', text, re.M)
    problems = [
        f"{path}: may not include {each}"
        for each in headers
        if folder_of(each) != folder and not each.startswith(tuple(ALLOWED[folder]))
    ]
    if path.startswith(STATE_MACHINES) and (found := THREADS_OR_CLOCKS.search(text)):
        problems.append(f"{path}: may not use {found[0]}")
    return problems


def main() -> int:
    sources = [path for top in ("codec", "bus", "sidecar", "docs") for path in sorted((ROOT / top).rglob("*.[ch]pp"))]
    problems = [problem for path in sources for problem in problems_in(str(path.relative_to(ROOT)))]
    print("\n".join(problems) or f"the includes of {len(sources)} files keep to the architecture")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
