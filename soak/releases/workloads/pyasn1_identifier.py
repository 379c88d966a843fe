"""Decodes the identifiers of a batch of records, of which one is damaged."""

import sys

from pyasn1.codec.ber.decoder import decode
from pyasn1.error import PyAsn1Error

length = int(sys.argv[1]) if len(sys.argv) > 1 else 104_000
records = [bytes.fromhex("06092a864886f70d01010b")] * 1000
records.append(b"\x06\x83" + (length + 2).to_bytes(3) + b"\x2a" + b"\xff" * length + b"\x01")
arcs = 0
for record in records:
    try:
        arcs += len(decode(record)[0])
    except PyAsn1Error:
        continue
print(arcs)
