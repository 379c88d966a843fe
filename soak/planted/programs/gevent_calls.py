import gevent
from plant import PLANTED, work


def handle() -> None:
    for _ in range(10):
        gevent.sleep(0.01)
        work(1)
        if PLANTED:
            gevent.sleep(0.15)  # cause


gevent.joinall([gevent.spawn(handle) for _ in range(5)])
