#!/usr/bin/env bash
# Makes FOLDER a root file system that holds BINARY and the Debian libraries that it loads.
#   deploy/image/gather-runtime.sh BINARY FOLDER
set -euo pipefail
binary=$1 root=$2

install -D --strip "$binary" "$root/usr/local/bin/$(basename "$binary")"
mkdir -p "$root/var/lib/dpkg/status.d"
libraries=$(ldd "$binary" | grep -o '/[^ ]*')
for library in $libraries; do
  install -D "$library" "$root$library"
  # dpkg knows a library under /lib or under /usr/lib, whichever its package says.
  real_path=$(realpath "$library")
  package=$(dpkg-query --search "*${real_path#/usr}" | cut -d: -f1)
  # Vulnerability scanners read these two, and the libraries' licences ask for the third.
  dpkg-query --status "$package" >"$root/var/lib/dpkg/status.d/$package"
  install -D --mode 644 /etc/os-release "$root/etc/os-release"
  install -D --mode 644 "/usr/share/doc/$package/copyright" "$root/usr/share/doc/$package/copyright"
done
