import multiprocessing
import time

from plant import PLANTED, work


def notify() -> None:
    work(20)


if __name__ == "__main__":
    # It ends at once, and is joined last.
    child = multiprocessing.Process(target=notify)
    child.start()
    for _ in range(20):
        work(50)
        if PLANTED:
            time.sleep(0.1)  # cause
    child.join()
