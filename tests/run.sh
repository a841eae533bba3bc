#!/usr/bin/env bash
# On Debian 12: installs what is missing, builds, and runs the tests.
#   tests/run.sh [dev | asan | tsan | tsan-client]
set -euo pipefail
cd "$(dirname "$0")/.."

preset=${1:-dev}
case $preset in
  dev)
    build=build seeds=1000
    selection=(tests/chaos tests/bench tests/packaging tests/deploy tests/e2e tests/examples tests/faults tests/postgres
      tests/python)
    ;;
  asan | tsan)
    build=build-$preset seeds=15
    selection=(tests/e2e tests/postgres -m 'not heavy')
    ;;
  tsan-client) build='build-tsan' ;;
  *)
    echo "usage: tests/run.sh [dev | asan | tsan | tsan-client]" >&2
    exit 2
    ;;
esac
export TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/tsan.suppressions"

deploy/setup.sh build test cluster
cmake --preset "${preset%-client}" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"

[[ $preset != tsan-client ]] || exec "$build/client_tests" --report_level=short --color_output=no
"$build/unit_tests" --report_level=short --color_output=no

# The tests of real processes mostly wait, and the simulation uses the processor time that they leave.
ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1 \
  nice "$build/simulate" 1 "$seeds" >"$build/simulation.log" 2>&1 &
simulation=$!
trap 'kill "$simulation" 2>/dev/null || true' EXIT
BUILD_DIR=$build PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m pytest -q --numprocesses auto "${selection[@]}"
status=0
wait "$simulation" || status=$?
trap - EXIT
cat "$build/simulation.log"
exit "$status"
