"""Queries that duckdb shares between the caller's thread and its own."""

import duckdb
from clock import timed

db = duckdb.connect()
db.execute("create table visits as select range as id, hash(range) % 500000 as page from range(10000000)")
with timed("change"):
    db.execute("select count(distinct md5(id::text)) from visits").fetchall()  # change
with timed("second"):
    db.execute("select page, median(id) from visits group by page order by 2 limit 5").fetchall()  # second
