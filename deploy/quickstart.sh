#!/usr/bin/env bash
# On Debian 12: installs what is missing, builds build/jobstream, and runs a demo.
#   deploy/quickstart.sh                     kills a gateway midway
#   deploy/quickstart.sh postgres [FOLDER]   checksums a folder's files through PostgreSQL, and kills a pod midway
set -euo pipefail
root=$(realpath "$(dirname "$0")/..")

usage() {
  echo "usage: deploy/quickstart.sh [postgres [FOLDER]]" >&2
  exit 2
}

if (($# == 0)); then
  purposes=(build) demo=("$root/build/jobstream" demo)
elif [[ $1 == postgres ]] && (($# <= 2)); then
  purposes=(build postgres) demo=(env BUILD_DIR="$root/build" "$root/deploy/postgres-demo.sh" "${@:2}")
  # The demo would say so too, but only after minutes of compiling.
  if (($# == 2)) && [[ ! -d $2 ]]; then
    printf 'quickstart.sh: %q is not a folder\n' "$2" >&2
    usage
  fi
else
  usage
fi

# FOLDER may be relative, so the demo starts where the user did.
(
  cd "$root"
  deploy/setup.sh "${purposes[@]}"
  cmake --preset release --log-level=WARNING >/dev/null
  cmake --build --preset release --parallel "$(nproc)"
)
exec "${demo[@]}"
