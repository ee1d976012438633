"""Reads a JSON list of {key, algorithm, claims}, and prints a token for each."""

import json
import sys

import jwt

for order in json.load(sys.stdin):
    print(jwt.encode(order["claims"], order["key"] or None, algorithm=order["algorithm"]))
