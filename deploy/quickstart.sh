#!/usr/bin/env bash
# On Debian 12: installs what is missing, builds build/jobstream, and runs the demo.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/setup.sh build
cmake --preset release --log-level=WARNING >/dev/null
cmake --build --preset release --parallel "$(nproc)"
build/jobstream demo
