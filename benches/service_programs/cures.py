"""Each cure that `repeated_query` names, in a request before and after it: cures.py PAIR ROUNDS."""

import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

import django
import psycopg
import sqlalchemy
from django.conf import settings
from django.db import models
from sqlalchemy import orm

ROWS = range(30)
PORT = os.environ["PGPORT"]
SERVER = {"host": "127.0.0.1", "port": PORT, "user": "postgres"}
db = psycopg.connect(**SERVER, autocommit=True)
db.execute("""
    set synchronous_commit = off;
    drop table if exists customers, orders, notes;
    create table customers as select generate_series(0, 29) as id, 'x' as name;
    create table orders as select id, id as customer_id from customers;
    create table notes (id serial, name text);
""")
database = {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres", "OPTIONS": SERVER}
settings.configure(DATABASES={"default": database})
django.setup()
engine = sqlalchemy.create_engine(f"postgresql+psycopg://postgres@127.0.0.1:{PORT}/postgres")


def django_model(table: str, **fields: Any) -> Any:
    meta = type("Meta", (), {"app_label": "shop", "db_table": table})
    return type(table, (models.Model,), {"__module__": __name__, "Meta": meta, **fields})


def mapped(table: str, **columns: Any) -> Any:
    key = sqlalchemy.Column(sqlalchemy.Integer, primary_key=True)
    return type(table, (Base,), {"__tablename__": table, "id": key, **columns})


Customer, Note = (django_model(it, name=models.TextField()) for it in ("customers", "notes"))
Order = django_model("orders", customer=models.ForeignKey(Customer, models.CASCADE))
Base = orm.declarative_base()
Buyer, Remark = (mapped(it, name=sqlalchemy.Column(sqlalchemy.Text)) for it in ("customers", "notes"))
Sale = mapped(
    "orders",
    customer_id=sqlalchemy.Column(sqlalchemy.ForeignKey("customers.id")),
    customer=orm.relationship(Buyer),
)
session = orm.Session(engine)


def names(orders: Any) -> list[str]:
    return [order.customer.name for order in orders]


def add_remarks(flushes_each: bool) -> None:
    for _ in ROWS:
        session.add(Remark(name="x"))
        if flushes_each:
            session.flush()
    session.flush()


def fetch_each() -> object:
    return [db.execute("select name from customers where id = %s", [it]).fetchall() for it in ROWS]


INSERT = "insert into notes (name) values (%s)"
# The first of each is the fault, and each key is a part of what tare prints for it.
Work = Callable[[], object]
PAIRS: dict[str, tuple[Work, Work]] = {
    "bulk_create": (
        lambda: [Note.objects.create(name="x") for _ in ROWS],
        lambda: Note.objects.bulk_create(Note(name="x") for _ in ROWS),
    ),
    "a queryset's update": (
        lambda: [it.save() for it in Customer.objects.all()],
        lambda: Customer.objects.update(name="x"),
    ),
    "select_related": (
        lambda: names(Order.objects.all()),
        lambda: names(Order.objects.select_related("customer")),
    ),
    "prefetch_related": (
        lambda: names(Order.objects.all()),
        lambda: names(Order.objects.prefetch_related("customer")),
    ),
    "flush once": (lambda: add_remarks(True), lambda: add_remarks(False)),
    "give execute a list": (
        lambda: [session.execute(sqlalchemy.insert(Remark), {"name": "x"}) for _ in ROWS],
        lambda: session.execute(sqlalchemy.insert(Remark), [{"name": "x"} for _ in ROWS]),
    ),
    "selectinload": (
        lambda: names(session.query(Sale)),
        lambda: names(session.query(Sale).options(orm.selectinload(Sale.customer))),
    ),
    "joinedload": (
        lambda: names(session.query(Sale)),
        lambda: names(session.query(Sale).options(orm.joinedload(Sale.customer))),
    ),
    "executemany": (
        lambda: [db.execute(INSERT, ["x"]) for _ in ROWS],
        lambda: db.cursor().executemany(INSERT, [["x"] for _ in ROWS]),
    ),
    "a join": (
        fetch_each,
        lambda: db.execute("select name from orders join customers on customers.id = customer_id").fetchall(),
    ),
    "with IN": (
        fetch_each,
        lambda: db.execute(f"select name from customers where id in {tuple(ROWS)}").fetchall(),
    ),
}


def application(environ: dict[str, Any], start_response: Any) -> float:
    start = time.perf_counter()
    environ["work"]()
    session.close()
    return time.perf_counter() - start


if __name__ == "__main__":
    sides = dict(zip(("/before", "/after"), PAIRS[sys.argv[1]], strict=True))
    asked = [{"REQUEST_METHOD": "GET", "PATH_INFO": path, "work": work} for path, work in sides.items()]
    print(json.dumps([[application(it, print) for it in asked] for _ in range(int(sys.argv[2]))]))
