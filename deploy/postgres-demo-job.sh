#!/usr/bin/env bash
# The command that `jobstream work` runs for each job of postgres-demo.sh. It reads {"path": PERCENT_ENCODED}, and
# prints {"sha256": DIGEST}.
#   deploy/postgres-demo-job.sh STATE_FOLDER FIRST_ID_TO_WAIT
set -euo pipefail

echo "$JOBSTREAM_KEY" >>"$1/starts"

# The later jobs wait for the kill, so that it finds some running however fast the machine is.
if ((JOBSTREAM_KEY >= $2)) && [[ ! -e $1/killed ]]; then
  echo "$JOBSTREAM_KEY" >>"$1/running"
  until [[ -e $1/killed ]]; do sleep 0.05; done
fi

IFS='"' read -r _ _ _ encoded _
printf -v path %b "${encoded//%/\\x}"
digest=$(sha256sum <"$path")
echo "{\"sha256\": \"${digest%% *}\"}"
