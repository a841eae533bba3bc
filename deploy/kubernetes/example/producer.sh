#!/usr/bin/env bash
# Makes up fifteen jobs a second, as an application would: with SQL alone.
set -uo pipefail
PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH

# Process 1 gets only the signals that it asks for.
trap 'exit 0' TERM
# psql ends while the database is down or has no schema yet.
while true; do
  psql --no-psqlrc >/dev/null <<'SQL' &
SELECT jobstream.enqueue('checksum', jsonb_build_object('n', (random() * 1e9)::int)) FROM generate_series(1, 3) \watch 0.2
SQL
  wait $!
  sleep 1
done
