import duckdb
from plant import PLANTED, work

database = duckdb.connect()
database.execute("create table visits (id integer)")
if PLANTED:
    database.executemany("insert into visits values (?)", [[number] for number in range(12_000)])  # cause
else:
    database.execute("insert into visits select * from range(12000)")
work(400)
