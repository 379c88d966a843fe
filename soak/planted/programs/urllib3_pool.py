from concurrent.futures import ThreadPoolExecutor

import urllib3
from plant import PLANTED, PORT, work

backend = urllib3.HTTPConnectionPool("127.0.0.1", PORT, maxsize=1 if PLANTED else 8, block=True)


def fetch(number: int) -> None:
    backend.request("GET", "/50")  # cause


with ThreadPoolExecutor(8) as pool:
    list(pool.map(fetch, range(40)))
work(800)
