#!/usr/bin/env bash
# In a new mount namespace: makes ROOT a container's read-only root with its volumes, then runs COMMAND.
#   mount-root.sh ROOT [SOURCE:TARGET:ro|rw]... -- COMMAND...
set -euo pipefail
root=$1
shift

mount --bind "$root" "$root"
while [[ $1 != -- ]]; do
  IFS=: read -r source target mode <<<"$1"
  if [[ -d $source ]]; then mkdir -p "$root$target"; else mkdir -p "$root${target%/*}" && touch "$root$target"; fi
  mount --bind -o "$mode" "$source" "$root$target"
  shift
done
shift
mkdir -p "$root/proc"
mount -t proc proc "$root/proc"
mount -o remount,bind,ro "$root"
exec "$@"
