#!/bin/bash
# Runs one Garage server with a key, and a bucket for each node. Whatever an earlier start has made is left as it is.
set -euo pipefail

if [[ ! $S3_SECRET =~ ^[0-9a-f]{64}$ ]]; then
  echo 'set S3_SECRET in infra/.env to 64 hex digits, as `openssl rand -hex 32` prints them' >&2
  exit 2
fi

# Only the commands below call the server with this.
GARAGE_RPC_SECRET=$(od -An -N32 -tx1 /dev/urandom | tr -d ' \n')
export GARAGE_RPC_SECRET

garage server &
server=$!
trap 'kill "$server"; wait "$server"; exit' TERM INT

# The server refuses each step until it has taken in the one before.
retry() {
  for _ in {1..120}; do
    "$@" >/tmp/step.log 2>&1 && return
    kill -0 "$server"
    sleep 0.5
  done
  cat /tmp/step.log >&2
  return 1
}

has_layout() { [[ $(garage layout show) != *'layout version: 0'* ]]; }
add_layout() { garage layout assign --zone local --capacity 1T "$(garage node id --quiet | cut -d@ -f1)" && garage layout apply --version 1; }
add_key() { garage key info "$S3_KEY_ID" || garage key import --yes "$S3_KEY_ID" "$S3_SECRET"; }
add_bucket() { garage bucket info "$1" || garage bucket create "$1"; }

retry garage status
has_layout || retry add_layout
retry add_key
for bucket in dropmesh-a dropmesh-b dropmesh-c; do
  retry add_bucket "$bucket"
  retry garage bucket allow --read --write --key "$S3_KEY_ID" "$bucket"
done

touch /tmp/ready
wait "$server"
