#!/usr/bin/env bash
# The example's PostgreSQL. It makes the database `jobs` the first time, owned by a role of that name that is no superuser.
set -euo pipefail
PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH
cd /data
if [[ ! -w . ]]; then
  echo "database.sh: user $UID cannot write to /data; set fsGroup in database.yaml" >&2
  exit 1
fi

# The folder gets its name last, so that a first start which is cut short is made again.
if [[ ! -d cluster ]]; then
  rm -rf new
  initdb --pgdata=new --username=postgres --auth-local=trust --auth-host=scram-sha-256 \
    --encoding=UTF8 --locale=C --no-instructions
  echo "host jobs jobs all scram-sha-256" >>new/pg_hba.conf
  postgres --single -D new -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null <<SQL
CREATE ROLE jobs LOGIN PASSWORD '${PGPASSWORD//\'/\'\'}'
CREATE DATABASE jobs OWNER jobs
SQL
  mv new cluster
fi
# With an fsGroup, the kubelet opens the folder to the group at each start, and PostgreSQL refuses that.
chmod 700 cluster
exec postgres -D cluster -c listen_addresses='*' -c unix_socket_directories=/tmp
