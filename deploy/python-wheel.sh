#!/usr/bin/env bash
# On Debian 12: builds a wheel of the Python package that carries its own libzmq, and prints the wheel's path.
#   deploy/python-wheel.sh [FOLDER]
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
output=$(realpath --canonicalize-missing "${1:-$root/build-wheel}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
exec 3>&1 >&2

"$root/deploy/setup.sh" build wheel
/usr/bin/python3 -m venv tools
PATH=$work/tools/bin:$PATH
pip install --quiet --requirement "$root/bus/python/build-requirements.txt"
pip wheel --no-build-isolation --no-deps --wheel-dir plain "$root/bus/python"
auditwheel repair --wheel-dir repaired plain/*.whl
wheel unpack --dest unpacked repaired/*.whl

# The licence notices of the headers that are compiled in, and of each library that auditwheel has bundled.
packages=(cppzmq-dev libmsgpack-cxx-dev rapidjson-dev libutfcpp-dev)
owner_of() { dpkg-query --search "$1" | cut -d: -f1; }
packages+=("$(owner_of /usr/include/boost/version.hpp)")
for library in unpacked/*/jobstream.libs/*; do
  packages+=("$(owner_of "*/$(basename "$library" | sed -E 's/-[0-9a-f]{8}\././')")")
done
notices=$(echo unpacked/*/*.dist-info)/licenses
for package in "${packages[@]}"; do
  install -D --mode=644 "/usr/share/doc/$package/copyright" "$notices/$package/copyright"
done
# The notices refer to these texts, and the versions say where each library's source is.
grep -rhoP '/usr/share/common-licenses/[\w.-]*\w' "$notices" | sort -u |
  xargs install -D --mode=644 --target-directory "$notices/common-licenses"
dpkg-query --show --showformat='${Package}: Debian source package ${source:Package} ${source:Version}\n' \
  "${packages[@]}" >"$notices/sources.txt"

mkdir -p "$output"
wheel pack --dest-dir "$output" unpacked/*
echo "$output/$(basename repaired/*.whl)" >&3
