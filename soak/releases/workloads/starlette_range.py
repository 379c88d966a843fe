"""Serves parts of a file. One request's Range header is a long run of digits."""

import asyncio
from typing import Any

from starlette.responses import FileResponse

statuses: list[int | None] = []


async def send(message: dict[str, Any]) -> None:
    statuses.append(message.get("status"))


async def serve(wanted: bytes) -> None:
    scope = {"type": "http", "method": "GET", "headers": [(b"range", wanted)]}
    await FileResponse(__file__)(scope, None, send)


async def main() -> None:
    for start in range(100):
        await serve(b"bytes=%d-200" % start)
    await serve(b"bytes=" + b"0" * 22_000 + b"a-")


asyncio.run(main())
print(statuses.count(206))
