import asyncio
import time

from fastapi import FastAPI
from plant import PLANTED, work

app = FastAPI()


@app.get("/")
async def quote() -> int:
    if PLANTED:
        time.sleep(0.12)  # cause
    else:
        await asyncio.sleep(0.12)
    return int(work(5))
