#!/usr/bin/env bash
# Copies docs/examples/LANGUAGE to FOLDER/LANGUAGE, and runs its package manager there, which it installs if need be.
# All that is fetched or built stays in FOLDER.
#   tests/ecosystem/build-example.sh FOLDER java MAVEN-GOAL...
#   tests/ecosystem/build-example.sh FOLDER node [NPM-COMMAND...]    also leaves a link to Node.js, FOLDER/node/node
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
folder=$(realpath -m "$1") language=$2
shift 2

mkdir -p "$folder"
rm -rf "${folder:?}/$language"
cp -r "$root/docs/examples/$language" "$folder"
cd "$folder/$language"

if [[ $language == java ]]; then
  "$root/deploy/setup.sh" ecosystem
  mvn --batch-mode --quiet -Dmaven.repo.local="$folder/maven-cache" "$@"
else
  tools=$("$root/deploy/conda-tools.sh" nodejs=22.22.3)
  ln -s "$tools/node" node
  export PATH=$tools:$PATH npm_config_cache=$folder/npm-cache
  # zeromq.js ships its binaries, so no install script is needed.
  npm ci --ignore-scripts --loglevel=error
  (($# == 0)) || npm "$@"
fi
