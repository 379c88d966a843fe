import time
from concurrent.futures import ThreadPoolExecutor

import sqlalchemy as sql
from plant import PLANTED, work

engine = sql.create_engine("sqlite:///shop.db", pool_size=1 if PLANTED else 8, max_overflow=0)


def export(number: int) -> None:
    connection = engine.connect()  # cause
    connection.execute(sql.text("select 1"))
    time.sleep(0.05)
    connection.close()


with ThreadPoolExecutor(8) as pool:
    list(pool.map(export, range(40)))
work(800)
