#!/usr/bin/env bash
# Puts each argument in the queue priority/jobs.
set -euo pipefail

jq -n '{messages: [$ARGS.positional[] | {body: ., props: {length: length}}]}' --args -- "$@" |
  curl -sS --fail-with-body --oauth2-bearer "$RAMIFY_TOKEN" --data-binary @- "$RAMIFY_URL/v1/queues/priority/jobs/put" |
  jq -r '(.receipts[]? | "stored at \(.offset)"), (.error // empty | .message + "\n" | halt_error)'
