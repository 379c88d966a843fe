"""Validates an upload in which every row has the same mistake."""

import sys

from marshmallow import Schema, fields

rows = int(sys.argv[1]) if len(sys.argv) > 1 else 24_000
schema = Schema.from_dict({"name": fields.String(), "age": fields.Integer()})(many=True)
upload = [{"name": f"person {number}", "age": "n/a"} for number in range(rows)]
print(len(schema.validate(upload)))
