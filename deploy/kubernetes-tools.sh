#!/usr/bin/env bash
# Installs what the tests of the manifests run, once, and prints one line for each folder of programs: NAME FOLDER.
# 1.31 is the last Kubernetes whose controllers overlook a native sidecar's ports.
set -euo pipefail
cd "$(dirname "$0")"

install() {
  folder=$(./conda-tools.sh "${@:2}")
  echo "$1 $folder"
}

install common kustomize kubernetes-client etcd
install 1.31 kubernetes-server=1.31
install 1.34 kubernetes-server=1.34
install helm3 kubernetes-helm=3
install helm4 kubernetes-helm=4
