from concurrent.futures import ThreadPoolExecutor

import redis
from plant import PLANTED, PORT, work

connections = redis.BlockingConnectionPool(1 if PLANTED else 8, host="127.0.0.1", port=PORT)
client = redis.Redis(connection_pool=connections)


def poll(number: int) -> None:
    client.blpop("jobs", 0.05)  # cause


with ThreadPoolExecutor(8) as pool:
    list(pool.map(poll, range(24)))
work(800)
