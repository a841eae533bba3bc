#!/usr/bin/env bash
# Installs tools that Debian 12 lacks from conda-forge, once, and prints the folder that holds them.
#   PATH=$(deploy/conda-tools.sh ruff kustomize):$PATH
set -euo pipefail

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/jobstream/tools-$(echo "$@" | cksum | cut -d' ' -f1)
if [[ ! -e $prefix/installed ]]; then
  if ! command -v micromamba >/dev/null; then
    echo "conda-tools.sh: micromamba is needed to install: $*" >&2
    exit 1
  fi
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
  touch "$prefix/installed"
fi
echo "$prefix/bin"
