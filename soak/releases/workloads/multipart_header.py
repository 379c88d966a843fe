"""Parses posted forms. One client sends a Content-Type with backslashes in an unclosed quote."""

import io

from multipart import parse_form

kinds = ["application/x-www-form-urlencoded; charset=utf-8"] * 1000
kinds.append('application/x-www-form-urlencoded; path="' + "\\" * 36)
fields: list[object] = []
for kind in kinds:
    parse_form({"Content-Type": kind}, io.BytesIO(b"name=Ann&town=Ely"), fields.append, None)
print(len(fields))
