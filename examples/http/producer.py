"""Puts each argument in the queue priority/jobs."""
import json
import os
import sys
import urllib.error
import urllib.request

messages = [{"body": text, "props": {"length": len(text)}} for text in sys.argv[1:]]
request = urllib.request.Request(
    os.environ["RAMIFY_URL"] + "/v1/queues/priority/jobs/put",
    json.dumps({"messages": messages}).encode(),
    {"Authorization": "Bearer " + os.environ["RAMIFY_TOKEN"]},
)
try:
    with urllib.request.urlopen(request, timeout=30) as response:
        for receipt in json.load(response)["receipts"]:
            print("stored at", receipt["offset"])
except urllib.error.HTTPError as failure:
    sys.exit(failure.read().decode())
