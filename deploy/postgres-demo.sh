#!/usr/bin/env bash
# Checksums the files in a folder as jobs in a private PostgreSQL, through two pods of which it kills one midway, and
# checks the results. It needs a build in $BUILD_DIR or build/, which `deploy/quickstart.sh postgres` makes first.
#   deploy/postgres-demo.sh [FOLDER]
set -euo pipefail
export LC_ALL=C

deploy=$(realpath "$(dirname "$0")")
build=$(realpath "${BUILD_DIR:-$deploy/../build}")
folder=${1-/usr/share/postgresql}
if (($# > 1)) || [[ ! -d $folder ]]; then
  echo "usage: deploy/postgres-demo.sh [FOLDER]" >&2
  exit 2
fi
# Otherwise find could take it for an option.
[[ $folder == /* ]] || folder=$PWD/$folder

# These are meant for the user's real sidecar and database, which the demo must not touch.
unset "${!JOBSTREAM_@}" "${!PG@}"

readonly patience_s=300 slots=4
declare -A pids # of the processes that should be running, by name

fail() {
  echo "The demo failed: $1" >&2
  exit 1
}

# Stops the newest process first, so that each still has what it depends on.
clean_up() {
  trap '' HUP INT PIPE TERM
  local pid
  for pid in $(jobs -pr | tac); do
    kill "$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
  done
  rm -rf "$temporary"
}

# start NAME COMMAND...: in a session of its own, so that Ctrl-C reaches only this script.
start() {
  setsid "${@:2}" </dev/null >"$state/$1.log" 2>&1 &
  pids[$1]=$!
}

is_running() { kill -0 "${pids[$1]}" 2>/dev/null; }

# wait_for WHAT COMMAND...: until the command succeeds. It gives up if a process exits, or no job starts for long.
wait_for() {
  local name starts last_starts='' deadline
  until "${@:2}"; do
    for name in "${!pids[@]}"; do
      is_running "$name" || fail "$name has exited. Its log ends:"$'\n'"$(tail "$state/$name.log")"
    done
    starts=$(stat --format=%s "$state/starts")
    [[ $starts == "$last_starts" ]] || last_starts=$starts deadline=$((SECONDS + patience_s))
    ((SECONDS < deadline)) || fail "it waited $patience_s s for $1."
    sleep 0.1
  done
}

sql() { psql --no-psqlrc --quiet --no-align --tuples-only --set=ON_ERROR_STOP=1 "$@"; }
count_jobs() { sql --command="SELECT count(*) FROM jobstream.jobs WHERE state = '$1'"; }
no_job_is_pending() { [[ $(count_jobs pending) == 0 ]]; }

pods_with_partitions_are() {
  [[ $(sql --command="SELECT count(DISTINCT holder) FROM jobstream.partitions
                      HAVING count(holder) = count(*)") == "$1" ]]
}

# Turns records that end in a zero byte into lines. A file's name may have any other byte, and need not be UTF-8; once
# encoded, it means nothing to SQL, JSON, a shell or a terminal.
percent_encode() { perl -C0 -0 -pe 'chomp; s{[^\w /.+-]}{sprintf "%%%02X", ord $&}ge; $_ .= "\n"'; }

postgres_has_started_or_exited() {
  grep -qs '^ready' "$temporary/postgres/data/postmaster.pid" || ! is_running postgres
}

# Only binding a port shows that it is free, so this tries until the server has one.
start_postgres() {
  mkdir "$temporary/postgres"
  for _ in {1..20}; do
    port=$((30000 + RANDOM % 2768))
    # Only a crash of the machine needs fsync, and this database is thrown away.
    start postgres "$deploy/private-postgres.sh" "$temporary/postgres" "$port" -c fsync=off
    until postgres_has_started_or_exited; do sleep 0.1; done
    if is_running postgres || ! grep -q 'Address already in use' "$state/postgres.log"; then break; fi
  done
  is_running postgres || fail "PostgreSQL did not start. Its log ends:"$'\n'"$(tail "$state/postgres.log")"
  PGPASSWORD=$(<"$temporary/postgres/password")
  export PGHOST=127.0.0.1 PGPORT=$port PGUSER=jobstream PGDATABASE=postgres PGPASSWORD
}

start_pod() {
  start "$1-sidecar" "$build/jobstream" serve --name "$1" --listen "ipc://$state/$1" --push "ipc://$state/$1-push" \
    --http 127.0.0.1:0 --drain-timeout 100ms
  start "$1-activator" "$build/jobstream-postgres" run --name "$1" --connect "ipc://$state/$1"
}

enqueue_files() {
  percent_encode <"$state/files" | sql --single-transaction \
    --command='CREATE TEMPORARY TABLE files (path text)' --command='COPY files FROM STDIN' \
    --command="SELECT jobstream.enqueue('checksum', jsonb_build_object('path', path), max_attempts => 2) FROM files"
}

# Sets `running_id` to a running job, `victim` to its pod, and `survivor` to the other.
choose_victim() {
  read -r running_id <"$state/running" || return 1
  for victim in pod-a pod-b; do
    [[ $victim == pod-a ]] && survivor=pod-b || survivor=pod-a
    if "$build/jobstream" job "$running_id" --connect "ipc://$state/$victim" &>/dev/null; then return 0; fi
  done
  return 1
}

kill_pod() {
  local doomed=("${pids[$1-activator]}" "${pids[$1-sidecar]}")
  unset "pids[$1-activator]" "pids[$1-sidecar]"
  # The shell would report each death.
  disown "${doomed[@]}"
  kill -KILL "${doomed[@]}"
}

# expect_same COMPLAINT EXPECTED_FILE ACTUAL_FILE
expect_same() {
  diff <(sort "$2") <(sort "$3") >"$state/differences" ||
    fail "$1 (< expected, > found):"$'\n'"$(grep --max-count=10 '^[<>]' "$state/differences")"
}

# The expected values come from the files and from the job's own notes, not from jobstream.
verify() {
  xargs --null sha256sum --zero <"$state/files" | percent_encode | sed 's/^/completed /' >"$state/expected" ||
    fail "a file can no longer be read."
  sql --command="SELECT format('%s %s  %s', state, result->>'sha256', variables->>'path') FROM jobstream.jobs" \
    >"$state/rows"
  expect_same "the rows differ from what sha256sum says of the files now" "$state/expected" "$state/rows"
  expect_same "not every job started exactly once; these are their IDs" "$state/ids" "$state/starts"
}

# Under root, PostgreSQL has another user, who may not be able to reach $TMPDIR.
temporary=$(mktemp --directory /tmp/jobstream-demo.XXXXXX)
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM
chmod 711 "$temporary"
state=$temporary/state
mkdir --mode=700 "$state"
touch "$state/starts" "$state/running"

find -H "$folder" \( -samefile "$temporary" -o ! -readable -o -type d ! -executable \) -prune -o -type f -print0 \
  >"$state/files"
[[ -s $state/files ]] || fail "$(printf %q "$folder") has no file that you can read."

echo "Starting a private PostgreSQL in $temporary, which is removed at the end."
start_postgres
"$build/jobstream-postgres" migrate >/dev/null
echo "It is on 127.0.0.1:$port, and has the schema jobstream."

file_count=$(tr --delete --complement '\0' <"$state/files" | wc --bytes)
start_pod pod-a
start_pod pod-b
start gateway "$build/jobstream" work --connect "ipc://$state/pod-a" --connect "ipc://$state/pod-b" --type checksum \
  --capacity "$slots" --grace 100ms -- "$deploy/postgres-demo-job.sh" "$state" "$((file_count / 2 + 1))"
wait_for "both pods to hold partitions" pods_with_partitions_are 2
echo "Two pods, each an activator with its sidecar, share the partitions. A gateway runs $slots jobs at a time for both."

printf '\nOne transaction enqueues %s jobs, one for each file in %q:\n' "$file_count" "$folder"
echo "  SELECT jobstream.enqueue('checksum', jsonb_build_object('path', path)) FROM files"
enqueue_files >"$state/ids"

wait_for "a job of the second half to start" choose_victim
printf '\n%s jobs are done. Killing %s with SIGKILL, while its job %s is running.\n' \
  "$(count_jobs completed)" "$victim" "$running_id"
kill_pod "$victim"
killed_at_ms=$((${EPOCHREALTIME/./} / 1000))
touch "$state/killed"
wait_for "the partitions to move" pods_with_partitions_are 1
moved_ms=$((${EPOCHREALTIME/./} / 1000 - killed_at_ms))
echo "After $((moved_ms / 1000)).$((moved_ms % 1000 / 100)) s its lease has run out, and $survivor holds every partition."

wait_for "the last jobs" no_job_is_pending
printf '\n%s\n' "No job is pending. The first rows of jobstream.jobs:"
psql --no-psqlrc --pset=pager=off --pset=footer=off --command="
  SELECT id, state, attempts, left(result->>'sha256', 12) AS sha256, variables->>'path' AS path
  FROM jobstream.jobs ORDER BY id LIMIT 3"
verify
echo "Checked: all $file_count rows are completed, each has the checksum that sha256sum gives, and no job started twice."
