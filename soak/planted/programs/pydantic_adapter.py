from plant import PLANTED, work
from pydantic import TypeAdapter

adapter = TypeAdapter(dict[str, list[int]])
for number in range(50_000):
    if PLANTED:
        adapter = TypeAdapter(dict[str, list[int]])  # cause
    adapter.validate_python({"ids": [number]})
work(400)
