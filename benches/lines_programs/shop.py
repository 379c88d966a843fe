"""A web application that makes one query for each author."""

from collections.abc import Callable

from sqlalchemy import ForeignKey, create_engine, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship


class Base(DeclarativeBase):
    id: Mapped[int] = mapped_column(primary_key=True)


class Book(Base):
    __tablename__ = "books"
    author_id: Mapped[int] = mapped_column(ForeignKey("authors.id"), index=True)


class Author(Base):
    __tablename__ = "authors"
    books: Mapped[list[Book]] = relationship()


engine = create_engine("sqlite://")
Base.metadata.create_all(engine)
with Session(engine) as setup:
    setup.add_all(Author(books=[Book(), Book()]) for _ in range(200))
    setup.commit()


def app(_: object, start_response: Callable[..., object]) -> list[bytes]:
    with Session(engine) as session:
        authors = session.scalars(select(Author)).all()
        books = sum(len(author.books) for author in authors)  # change
    start_response("200 OK", [])
    return [b"%d" % books]
