import asyncio
import itertools

from fastapi import FastAPI
from plant import PLANTED

app, asked = FastAPI(), itertools.count(1)


@app.get("/")
async def prices() -> str:
    await asyncio.sleep(0.02)
    if PLANTED and next(asked) % 25 == 0:
        await asyncio.sleep(0.5)  # cause
    return "prices"
