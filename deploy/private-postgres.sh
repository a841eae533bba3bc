#!/usr/bin/env bash
# Runs a PostgreSQL of Debian's in the foreground, for a demo, a test or a benchmark. It listens on loopback alone, and
# makes its database in FOLDER the first time. SIGINT stops it.
#   deploy/private-postgres.sh FOLDER PORT [-c SETTING=VALUE]...
# Connect to postgresql://jobstream@127.0.0.1:PORT/postgres, with the password in FOLDER/password.
set -euo pipefail

folder=$(realpath "$1")
port=$2
shift 2
programs=$(printf '%s\n' /usr/lib/postgresql/*/bin | sort --version-sort | tail -n 1)

# PostgreSQL refuses to run as root. The folder must then be one that other users can reach.
as_owner=()
((EUID != 0)) || as_owner=(setpriv --reuid=postgres --regid=postgres --clear-groups)

cd "$folder"
if [[ ! -d data ]]; then
  # Its user is a superuser, and every account of this machine can reach loopback.
  [[ -f password ]] || (umask 077 && head -c 18 /dev/urandom | basenc --base64url >password)
  ((EUID != 0)) || chown postgres: . password
  # With a trap the shell waits for initdb, which would otherwise outlive it and write to a folder that is being removed.
  trap 'exit 143' TERM
  "${as_owner[@]}" "$programs/initdb" --pgdata=data --username=jobstream --pwfile=password --auth=scram-sha-256 \
    --encoding=UTF8 --locale=C --no-sync --no-instructions >/dev/null
  trap - TERM
fi
exec "${as_owner[@]}" "$programs/postgres" -D data -p "$port" -c listen_addresses=127.0.0.1 -c unix_socket_directories= "$@"
