"""A shop's API with slow endpoints: one awaits, one blocks, one makes a query for each row, and one
is slow now and then."""

import asyncio
import functools
import time

from fastapi import FastAPI
from sqlalchemy import ForeignKey, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

ORDERS = 300


class Base(DeclarativeBase):
    pass


class Customer(Base):
    __tablename__ = "customers"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]


class Order(Base):
    __tablename__ = "orders"
    id: Mapped[int] = mapped_column(primary_key=True)
    customer_id: Mapped[int] = mapped_column(ForeignKey("customers.id"))
    customer: Mapped[Customer] = relationship()


engine = create_engine("sqlite://")
Base.metadata.create_all(engine)
with Session(engine) as seeding, seeding.begin():
    seeding.add_all(Order(customer=Customer(name=f"customer {number}")) for number in range(ORDERS))
app = FastAPI()


async def ask_warehouse() -> int:
    """Stands for a call of a slow service."""
    await asyncio.sleep(0.5)
    return 12


def render_invoice() -> str:
    """Stands for a call through a client that is not async."""
    time.sleep(0.2)
    return "invoice"


@functools.lru_cache(maxsize=1)
def exchange_rate(second: int) -> float:
    """Stands for a slow call whose answer is kept for a while."""
    time.sleep(0.3)
    return 1.1


@app.get("/prices/{cents}")
def price(cents: int) -> float:
    return cents * exchange_rate(int(time.monotonic()))


@app.get("/stock")
async def stock() -> int:
    return await ask_warehouse()


@app.get("/invoice")
async def invoice() -> str:
    return render_invoice()


@app.get("/orders")
async def orders() -> list[str]:
    with Session(engine) as session:
        rows = session.scalars(select(Order)).all()
        return [order.customer.name for order in rows]
