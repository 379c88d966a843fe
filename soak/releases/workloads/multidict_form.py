"""Reads each field of a large form."""

import sys

from multidict import MultiDict

fields = int(sys.argv[1]) if len(sys.argv) > 1 else 80_000
names = [f"row-{number}-amount" for number in range(fields)]
form = MultiDict((name, "12") for name in names)
total = 0
for name in names:
    total += int(form.getone(name))
print(total)
