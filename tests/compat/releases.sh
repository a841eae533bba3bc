#!/usr/bin/env bash
# Prepares each release of releases.txt in build-releases/COMMIT, from the git history. What is there is not made again.
#   tests/compat/releases.sh unpack   unpacks the sources, and installs the packages that they need
#   tests/compat/releases.sh build    also builds the binary and the client library
set -euo pipefail
cd "$(dirname "$0")/../.."

action=${1:-}
if [[ $action != unpack && $action != build ]]; then
  echo "usage: tests/compat/releases.sh unpack | build" >&2
  exit 2
fi

unpack() {
  local name=$1 commit=$2 source=$3
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "releases.sh: release $name is commit $commit, which is not in this checkout's history." \
      "If the clone is shallow, run: git fetch --unshallow" >&2
    exit 1
  fi
  rm -rf "$source.partial"
  mkdir -p "$source.partial"
  git archive "$commit" | tar -x -C "$source.partial"
  mv "$source.partial" "$source"
}

# The tests compare behaviour and not speed, so nothing is optimised. NDEBUG is set, as it was in the release.
build() {
  local source=$1
  cmake -S "$source" -B "$source/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_CXX_FLAGS_RELEASE='-O0 -DNDEBUG' -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 >/dev/null
  cmake --build "$source/build" --parallel "$(nproc)"
}

mapfile -t releases < <(grep -v '^\(#\|$\)' tests/compat/releases.txt)
for release in "${releases[@]}"; do
  read -r name commit <<<"$release"
  source=build-releases/$commit
  [[ -d $source ]] || unpack "$name" "$commit" "$source"
  # A release may need packages that this tree no longer does.
  "$source/deploy/setup.sh" build
  [[ $action == unpack ]] || build "$source"
done
