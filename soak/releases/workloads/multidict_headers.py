"""Prepares the headers of many requests, and keeps none."""

from multidict import MultiDict

size = 0
for number in range(1_300_000):
    defaults = {"Accept": "application/json", "X-Request-Id": f"{number:032x}"}
    headers = MultiDict(defaults)
    size += len("".join(f"{name}: {value}\r\n" for name, value in headers.items()).encode())
print(size)
