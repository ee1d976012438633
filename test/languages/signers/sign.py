"""Reads a JSON list of {key, algorithm, claims}, and prints a token for each."""

import json
import sys

import jwt

for order in json.load(sys.stdin):
    key = order["key"] or None
    print(jwt.encode(order["claims"], key, algorithm=order["algorithm"]))
