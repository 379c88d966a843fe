"""What the three services do for a request: a query, a wait for some other server, and a page."""

import sqlite3
import threading

WAIT_S = 0.004
local = threading.local()


def orders(customer: int) -> list[dict[str, object]]:
    if not hasattr(local, "db"):
        local.db = sqlite3.connect(":memory:")
        local.db.execute("create table orders (id, customer, item, cents)")
        rows = ((n, n % 20, f"item {n}", n * 37 % 9000) for n in range(800))
        local.db.executemany("insert into orders values (?, ?, ?, ?)", rows)
    found = local.db.execute("select id, item, cents from orders where customer = ?", (customer,))
    return [{"id": number, "item": item, "price": cents / 100} for number, item, cents in found]


PAGE = """<table>{% for order in orders %}
<tr><td>{{ order.id }}</td><td>{{ order.item|title }}</td><td>{{ order.price }}</td></tr>
{% endfor %}</table>"""
