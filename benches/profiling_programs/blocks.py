"""Prints short lines and large blocks until its input ends, and then says on stderr what it has printed."""

import select
import sys
import zlib

block, size, checksum = str(list(range(250_000))), 0, 0
while not select.select([sys.stdin], [], [], 0)[0]:
    for text in [*(str(sum(number * number for number in range(step))) for step in range(300)), block]:
        print(text)
        size, checksum = size + len(text) + 1, zlib.crc32(f"{text}\n".encode(), checksum)
print(size, checksum, file=sys.stderr)
