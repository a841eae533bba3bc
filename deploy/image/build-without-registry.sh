#!/usr/bin/env bash
# Builds the images with buildah, on a base made by debootstrap from apt's own mirror. Needs root, and no container
# engine or image registry. The images are localhost/jobstream and localhost/jobstream-TARGET, in the store STORE.
#   deploy/image/build-without-registry.sh STORE
set -euo pipefail
store=$(realpath --canonicalize-missing "$1")
cd "$(dirname "$0")/../.."

# vfs and chroot work inside another container too.
buildah=(buildah --root "$store/images" --runroot "$store/run" --storage-driver vfs)
export BUILDAH_ISOLATION=chroot

if ! "${buildah[@]}" inspect --type image localhost/base >/dev/null 2>&1; then
  # shellcheck disable=SC2016 # apt expands it
  mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Codename: bookworm' | sed -n 1p)
  debootstrap --variant=minbase bookworm "$store/base" "${mirror:?apt knows no Debian 12 mirror; run apt-get update}"
  rm -f "$store"/base/var/cache/apt/archives/*.deb
  container=$("${buildah[@]}" from scratch)
  "${buildah[@]}" add --quiet "$container" "$store/base" /
  "${buildah[@]}" config --env PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
  "${buildah[@]}" commit --quiet --rm "$container" localhost/base
fi

build=("${buildah[@]}" build --layers --pull-never --build-arg BASE=localhost/base --file deploy/Dockerfile)
"${build[@]}" --tag localhost/jobstream .
for target in shell postgres example-database; do
  "${build[@]}" --tag "localhost/jobstream-$target" --target "$target" .
done
