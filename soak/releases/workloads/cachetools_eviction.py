"""Memoises a look-up in a cache that has room for half of the keys."""

import sys

from cachetools import RRCache, cached

keys = int(sys.argv[1]) if len(sys.argv) > 1 else 36_000


@cached(RRCache(maxsize=keys // 2))
def label(number: int) -> str:
    return f"customer-{number:08}"


print(sum(len(label(number)) for number in range(keys)))
