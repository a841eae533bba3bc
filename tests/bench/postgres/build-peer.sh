#!/usr/bin/env bash
# Builds a peer under build-bench/ from its lock file, with a toolchain from conda-forge, since Debian 12's are too old.
#   tests/bench/postgres/build-peer.sh graphile-worker          leaves main.js, and a link to Node.js beside it
#   tests/bench/postgres/build-peer.sh river [GO-COMMAND...]    leaves the program `river`, or runs that command instead
set -euo pipefail
sources=$(realpath "$(dirname "$0")")
root=$(realpath "$sources/../../..")
peer=$1
shift

mkdir -p "$root/build-bench/$peer"
cd "$root/build-bench/$peer"
cp -r "$sources/$peer/." .

if [[ $peer == river ]]; then
  tools=$("$root/deploy/conda-tools.sh" go-nocgo=1.26.3)
  (($# > 0)) || set -- build -buildvcs=false -o river
  exec env -u GOROOT CGO_ENABLED=0 GOTOOLCHAIN=local "$tools/go" "$@"
fi
tools=$("$root/deploy/conda-tools.sh" nodejs=22.22.3)
ln -sf "$tools/node" node
PATH=$tools:$PATH npm ci --ignore-scripts --no-audit --no-fund --loglevel=error
