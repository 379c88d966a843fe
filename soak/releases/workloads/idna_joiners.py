"""Checks the domains of a sign-up log, of which three are padded with invisible characters."""

import sys

import idna

padding = int(sys.argv[1]) if len(sys.argv) > 1 else 2400
domains = [f"café{number}.example.org" for number in range(500)]
domains += [f"\u0644{chr(0x200C) * padding}\u0627.example.{ending}" for ending in ("com", "net", "org")]
valid = []
for domain in domains:
    try:
        valid.append(idna.encode(domain))
    except idna.IDNAError:
        continue
print(len(valid))
