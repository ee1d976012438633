"""Works on the queue priority/jobs, at the priority that its argument gives."""
import base64
import http.client
import json
import os
import sys
import time
import urllib.error
import urllib.request
from typing import TypedDict


class Message(TypedDict, total=False):
    body: str
    body_base64: str
    lease: str


def call(verb: str, fields: dict[str, object]) -> list[Message]:
    request = urllib.request.Request(
        os.environ["RAMIFY_URL"] + "/v1/queues/priority/jobs/" + verb,
        json.dumps(fields).encode(),
        {"Authorization": "Bearer " + os.environ["RAMIFY_TOKEN"]},
    )
    try:
        with urllib.request.urlopen(request, timeout=60) as response:
            messages: list[Message] = json.load(response).get("messages", [])
            return messages
    except urllib.error.HTTPError as failure:
        print(failure.read().decode(), file=sys.stderr)
        if failure.code < 500 and failure.code != 429 and verb == "get":
            sys.exit(1)
    except (OSError, http.client.HTTPException) as failure:
        print(failure, file=sys.stderr)
    time.sleep(1)  # A message whose ack did not count comes again.
    return []


priority = int(sys.argv[1]) if len(sys.argv) > 1 else 0
while True:
    for message in call("get", {"priority": priority, "max": 10}):
        body = message["body"] if "body" in message else base64.b64decode(message["body_base64"])
        print(body, flush=True)
        call("settle", {"ack": [message["lease"]]})
