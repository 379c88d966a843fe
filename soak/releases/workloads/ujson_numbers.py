"""Counts the public keys in a stream of messages, and keeps none."""

import json

import ujson

message = json.dumps([{"id": number, "modulus": 2**512 + number} for number in range(20)])
keys = 0
for _ in range(100_000):
    keys += len(ujson.loads(message))
print(keys)
