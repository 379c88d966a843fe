"""SQLAlchemy's ORM under asyncio, which runs each query in a greenlet and the driver in a thread."""

import asyncio

from sqlalchemy import func, select
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column


class Base(DeclarativeBase):
    pass


class Item(Base):
    __tablename__ = "items"
    id: Mapped[int] = mapped_column(primary_key=True)
    price: Mapped[int]


async def shop(seed: int) -> int:
    engine = create_async_engine("sqlite+aiosqlite://")
    async with engine.begin() as connection:
        await connection.run_sync(Base.metadata.create_all)
    total = 0
    async with AsyncSession(engine) as session:
        for number in range(80):
            session.add(Item(price=number * seed))
            await session.commit()
            total += await session.scalar(select(func.sum(Item.price)))
    await engine.dispose()
    return total


async def main() -> None:
    print(await asyncio.gather(*map(shop, range(1, 4))))


asyncio.run(main())
