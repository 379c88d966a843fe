"""Waits until the service answers, and then calls its endpoints for a while: `load.py PORT SECONDS`."""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

# One client for each, with its pause between requests in seconds.
CLIENTS = [("/stock", 0.0)] * 4 + [("/invoice", 0.8), ("/orders", 0.1), ("/prices/499", 0.02)]
START_S = 60


def connect(port: int) -> HTTPConnection:
    connection = HTTPConnection("127.0.0.1", port)
    for _ in range(10 * START_S):
        try:
            connection.connect()
            return connection
        except ConnectionRefusedError:
            time.sleep(0.1)
    sys.exit(f"Nothing listens on port {port}. Start the service first.")


def call(port: int, seconds: float, path: str, pause_s: float) -> None:
    connection = connect(port)
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        connection.request("GET", path)
        connection.getresponse().read()
        time.sleep(pause_s)


if __name__ == "__main__":
    port, seconds = int(sys.argv[1]), float(sys.argv[2])
    with ThreadPoolExecutor(len(CLIENTS)) as pool:
        list(pool.map(lambda client: call(port, seconds, *client), CLIENTS))
