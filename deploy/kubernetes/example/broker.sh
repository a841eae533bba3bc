#!/usr/bin/env bash
# A toy broker. It makes up five jobs a second and keeps their keys and results on its volume, so that after a restart
# it can offer again those without a result. It never syncs or trims those files.
set -euo pipefail
cd /data
if [[ ! -w . ]]; then
  echo "broker.sh: user $UID cannot write to /data; set fsGroup in broker.yaml" >&2
  exit 1
fi
touch accepted results terms

# Each start is a new term, as each election would be in a broker whose partitions move between pods.
echo "$HOSTNAME" >>terms
term=$(wc -l <terms)
flags=(--connect ipc:///run/jobstream/command.sock --name "$HOSTNAME" --term "$term")
# In the first term no job can be running yet, so none needs to wait for the gateways.
((term == 1)) || flags+=(--again)

offer() { echo "{\"key\": $1, \"job_type\": \"checksum\", \"variables\": {\"n\": $1}}"; }

offer_jobs() {
  for key in $(comm -23 <(sort accepted) <(grep -oP '"key":\K\d+' results | sort)); do offer "$key"; done
  key=$(wc -l <accepted)
  while sleep 0.2; do
    echo $((++key)) >>accepted
    offer "$key"
  done
}

# Process 1 gets only the signals that it asks for.
trap 'exit 0' TERM
offer_jobs | jobstream activate "${flags[@]}" >>results &
wait $!
