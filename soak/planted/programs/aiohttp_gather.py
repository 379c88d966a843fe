import asyncio

import aiohttp
from plant import PLANTED, PORT, work


async def users(session: aiohttp.ClientSession) -> None:
    await session.get("/50")


async def prices(session: aiohttp.ClientSession) -> None:
    await session.get("/2500" if PLANTED else "/50")  # cause


async def main() -> None:
    async with aiohttp.ClientSession(f"http://127.0.0.1:{PORT}") as session:
        await asyncio.gather(users(session), prices(session), users(session))


asyncio.run(main())
work(500)
