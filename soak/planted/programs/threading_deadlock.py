import threading
import time

from plant import PLANTED, work

first, second = threading.Lock(), threading.Lock()


def transfer(source: threading.Lock, target: threading.Lock) -> None:
    with source:
        time.sleep(0.02)
        with target:  # cause
            work(1)


orders = [(first, second), (second, first) if PLANTED else (first, second)]
threads = [threading.Thread(target=transfer, args=order, daemon=True) for order in orders]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join(1)
work(500)
