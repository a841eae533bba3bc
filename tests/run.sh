#!/usr/bin/env bash
# On Debian 12: installs what is missing, builds, and runs the tests.
#   tests/run.sh [dev | asan | tsan]
set -euo pipefail
cd "$(dirname "$0")/.."

preset=${1:-dev}
case $preset in
  dev)
    build=build seeds=4000 targets=(all)
    selection=(tests/e2e tests/chaos tests/examples tests/packaging tests/deploy tests/bench)
    ;;
  asan | tsan)
    build=build-$preset seeds=15 targets=(jobstream unit_tests simulate)
    selection=(tests/e2e -m 'not heavy')
    export TSAN_OPTIONS="halt_on_error=1 suppressions=$PWD/tests/tsan.suppressions"
    ;;
  *)
    echo "usage: tests/run.sh [dev | asan | tsan]" >&2
    exit 2
    ;;
esac

deploy/setup.sh build test cluster
cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)" --target "${targets[@]}"

"$build/unit_tests" --report_level=short --color_output=no

# The simulation has a core to itself while the tests of real processes run.
ASAN_OPTIONS=abort_on_error=1 UBSAN_OPTIONS=abort_on_error=1 "$build/simulate" 1 "$seeds" >"$build/simulation.log" 2>&1 &
simulation=$!
trap 'kill "$simulation" 2>/dev/null || true' EXIT
BUILD_DIR=$build PYTHONDONTWRITEBYTECODE=1 /usr/bin/python3 -m pytest -q "${selection[@]}"
status=0
wait "$simulation" || status=$?
trap - EXIT
cat "$build/simulation.log"
exit "$status"
