import queue
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor

from plant import PLANTED, work

connections: queue.Queue[sqlite3.Connection] = queue.Queue()
for _ in range(1 if PLANTED else 8):
    connections.put(sqlite3.connect(":memory:", check_same_thread=False))


def export(number: int) -> None:
    connection = connections.get()  # cause
    connection.execute("select 1")
    time.sleep(0.05)
    connections.put(connection)


with ThreadPoolExecutor(8) as pool:
    list(pool.map(export, range(40)))
work(800)
