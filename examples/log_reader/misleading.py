"""A benchmark with a bug: it installs the old function first, and only then saves the "new" one."""

import reader

reader.fill_from_view = reader.fill_by_element
old_fill = reader.fill_by_element
new_fill = reader.fill_from_view


def before(log: bytes) -> bytes:
    return reader.convert(log, old_fill)


def after(log: bytes) -> bytes:
    return reader.convert(log, new_fill)
