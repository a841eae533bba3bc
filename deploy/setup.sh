#!/usr/bin/env bash
# Installs whichever Debian 12 packages are missing for the given purposes.
#   deploy/setup.sh [build] [postgres] [test] [lint] [fuzz] [bench] [cluster] [ecosystem] [wheel] [image]
set -euo pipefail

declare -A packages=(
  [build]="g++ cmake ninja-build pkg-config libzmq3-dev cppzmq-dev libmsgpack-cxx-dev libboost-dev libabsl-dev
           prometheus-cpp-dev libfmt-dev libcli11-dev rapidjson-dev libutfcpp-dev libevent-dev libcurl4-openssl-dev
           libpq-dev ca-certificates"
  [postgres]="postgresql postgresql-client"
  [test]="libboost-test-dev python3-pytest python3-pytest-xdist python3-zmq python3-msgpack python3-yaml
          redis-server libhiredis-dev nats-server libnats-dev prometheus chromium iproute2 git file dpkg-dev zsh
          wrk nginx nodejs python3-uvloop libmsgpack-dev postgresql postgresql-client pgbouncer python3-psycopg"
  [lint]="clang-format clang-tidy shellcheck mypy"
  [fuzz]="clang libclang-rt-14-dev"
  [bench]="nats-server libnats-dev redis-server libhiredis-dev wrk nginx nodejs python3-venv postgresql python3-psycopg"
  [cluster]="iproute2 nftables openssl curl"
  [ecosystem]="openjdk-17-jdk-headless maven libjeromq-java golang-go"
  [wheel]="python3-venv"
  [image]="buildah debootstrap"
)

missing=()
for purpose in "${@:-build}"; do
  if [[ ! -v packages[$purpose] ]]; then
    echo "setup.sh: '$purpose' is not one of: ${!packages[*]}" >&2
    exit 2
  fi
  for package in ${packages[$purpose]}; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
done
((${#missing[@]} > 0)) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing: ${missing[*]}"
"${as_root[@]}" apt-get update -qq
"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
