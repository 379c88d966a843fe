import asyncio

import shop
from fastapi import FastAPI

app = FastAPI()


@app.get("/orders/{customer}")
async def orders(customer: int) -> list[dict[str, object]]:
    found = shop.orders(customer)
    await asyncio.sleep(shop.WAIT_S)
    return found
