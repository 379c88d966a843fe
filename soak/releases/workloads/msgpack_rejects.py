"""Reads sensors' messages, and skips those of an old model that numbers its fields."""

import msgpack

readings = [number / 7 for number in range(8)]
messages = [msgpack.packb({"readings": readings})] * 3 + [msgpack.packb({1: readings})]
skipped = 0
for _ in range(600_000):
    for message in messages:
        try:
            msgpack.unpackb(message)
        except ValueError:
            skipped += 1
print(skipped)
