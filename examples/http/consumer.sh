#!/usr/bin/env bash
# Works on the queue priority/jobs.
set -euo pipefail

call() {
  curl -sS --fail --retry 10 --retry-connrefused --oauth2-bearer "$RAMIFY_TOKEN" -d "$2" "$RAMIFY_URL/v1/queues/priority/jobs/$1"
}

while true; do
  message=$(call get '{"wait": "30s"}' | jq -c '.messages[]')
  [ -n "$message" ] || continue
  jq -r '.body // .body_base64' <<<"$message"
  # A message whose ack did not count comes again.
  call settle "$(jq -c '{ack: [.lease]}' <<<"$message")" >/dev/null || true
done
