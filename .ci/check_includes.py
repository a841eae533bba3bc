"""Holds each folder's includes to the table in docs/architecture.md. The compiler cannot: all headers are in reach."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CODEC = ["codec/", "jobstream/key", "jobstream/properties", "jobstream/value"]
CONTAINERS = ["boost/core/", "boost/intrusive/", "boost/smart_ptr/"]
SYSTEM = ["sys/", "netinet/", *(f"{name}.h" for name in ("fcntl", "malloc", "netdb", "poll", "pthread", "unistd"))]

# What each folder may include beside its own headers and the standard library's.
ALLOWED = {
    "codec/include/": ["jobstream/"],
    "bus/include/": ["jobstream/"],
    "codec/": [*CODEC, "boost/", "msgpack/", "nlohmann/"],
    "bus/zmq/": [*CODEC, *SYSTEM, "zmq."],
    "bus/session/": [*CODEC, *CONTAINERS, "jobstream/"],
    "bus/gateway/": [*CODEC, *CONTAINERS, "jobstream/", "bus/session/"],
    "bus/broker/": [*CODEC, *CONTAINERS, "jobstream/", "bus/session/"],
    "bus/runtime/": [*CODEC, "bus/", "jobstream/"],
    "sidecar/core/": [*CODEC, *CONTAINERS, "absl/"],
    "sidecar/server/": [
        *(*CODEC, *SYSTEM, "bus/zmq/", "sidecar/core/"),
        *("event2/", "fmt/", "prometheus/", "spdlog/", "status_page.inc"),
    ],
    "sidecar/activator/": [*CODEC, "jobstream/broker"],
    "sidecar/cli/": [
        *(*CODEC, *SYSTEM, "jobstream/", "sidecar/activator/", "sidecar/server/", "CLI/", "fmt/"),
        *("bus/runtime/operator_client", "bus/runtime/tap"),
        *("bus/zmq/descriptor", "bus/zmq/endpoint", "bus/zmq/keys"),
    ],
    "docs/examples/": [*SYSTEM, "jobstream/", "hiredis.h"],
}
STATE_MACHINES = ("codec/", "bus/session/", "bus/gateway/", "bus/broker/", "sidecar/core/")
THREADS_OR_CLOCKS = re.compile(r"<(thread|mutex|future|condition_variable)>|_clock::now|Clock::now")


def problems_in(path: str) -> list[str]:
    folder = next((folder for folder in ALLOWED if path.startswith(folder)), None)
    if folder is None:
        return [f"{path}: its folder has no rule"]
    text = (ROOT / path).read_text()
    headers = re.findall(r'^#include [<"](.*[./].*)[>"]', text, re.M)
    problems = [
        f"{path}: may not include {each}" for each in headers if not each.startswith((folder, *ALLOWED[folder]))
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
