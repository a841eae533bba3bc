#!/usr/bin/env bash
# Makes FOLDER a root file system that holds BINARY, the Debian libraries that it loads, and the authorities that it trusts.
#   deploy/image/gather-runtime.sh BINARY FOLDER
set -euo pipefail
binary=$1 root=$2

install -D --strip "$binary" "$root/usr/local/bin/jobstream"
mkdir -p "$root/var/lib/dpkg/status.d"
install -D --mode 644 /etc/os-release "$root/etc/os-release"

# Vulnerability scanners read a package's status, and the licences ask for its copyright.
note_package() {
  dpkg-query --status "$1" >"$root/var/lib/dpkg/status.d/$1"
  install -D --mode 644 "/usr/share/doc/$1/copyright" "$root/usr/share/doc/$1/copyright"
}

libraries=$(ldd "$binary" | grep -o '/[^ ]*')
for library in $libraries; do
  install -D "$library" "$root$library"
  # dpkg knows a library under /lib or under /usr/lib, whichever its package says.
  real_path=$(realpath "$library")
  package=$(dpkg-query --search "*${real_path#/usr}" | cut -d: -f1)
  note_package "$package"
done

install -D --mode 644 /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs/ca-certificates.crt"
note_package ca-certificates
