"""Turns an API's orders into dataclasses."""

from __future__ import annotations

from dataclasses import dataclass

import dacite


@dataclass
class Item:
    article: str
    count: int
    price: float


@dataclass
class Order:
    number: int
    coupon: str | None
    items: list[Item]


items = [{"article": f"A{number}", "count": number, "price": 2.5} for number in range(4)]
answer = [{"number": number, "coupon": None, "items": items} for number in range(6500)]
orders = [dacite.from_dict(Order, each) for each in answer]
print(len(orders))
