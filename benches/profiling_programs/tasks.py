"""After a line of input, handlers time their awaits among idle tasks: `tasks.py HANDLERS IDLE SECONDS`."""

import asyncio
import json
import random
import sys
import time

truth = {"query": 0.0, "cache": 0.0}


async def query() -> None:
    began = time.monotonic()
    await asyncio.sleep(random.uniform(0.5, 1.5) * 0.15 * slowness)
    truth["query"] += time.monotonic() - began


async def cache() -> None:
    began = time.monotonic()
    await asyncio.sleep(random.uniform(0.5, 1.5) * 0.05 * slowness)
    truth["cache"] += time.monotonic() - began


async def handler(end: float) -> None:
    while time.monotonic() < end:
        await query()
        await cache()


async def idler(event: asyncio.Event) -> None:
    await event.wait()


async def main() -> None:
    event, end = asyncio.Event(), time.monotonic() + seconds
    idlers = [asyncio.create_task(idler(event)) for _ in range(idle)]
    await asyncio.gather(*(handler(end) for _ in range(handlers)))
    event.set()
    await asyncio.gather(*idlers)


handlers, idle, seconds = int(sys.argv[1]), int(sys.argv[2]), float(sys.argv[3])
# So that thousands of handlers leave the loop some rest.
slowness = max(1, handlers / 1000)
print("ready", flush=True)
sys.stdin.readline()
asyncio.run(main())
print(json.dumps(truth), flush=True)
