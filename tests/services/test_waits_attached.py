"""`attach` and `dump` agree on which threads wait and which are idle."""

import sys

from attaching import attach, dump, found, own, until

SERVICE = """
    import concurrent.futures, queue, socket, threading, time
    first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2)
    jobs, pool = queue.Queue(), queue.Queue()
    def stuck(mine, other):
        mine.acquire(); both.wait()
        other.acquire()  # stuck
    def worker():
        while jobs.get(): pass  # worker
    def checkout():
        pool.get()  # checkout
    def start(target, *args):
        threading.Thread(target=target, args=args, name=target.__name__, daemon=True).start()
    start(stuck, first, second), start(stuck, second, first), start(worker), start(worker)
    concurrent.futures.ThreadPoolExecutor(1, "checkout").submit(checkout)
    server = socket.create_server(("127.0.0.1", 0))
    print("ready")
    server.accept()  # MainThread
"""


def test_a_service_that_hangs(sh, start):
    process = start(sys.executable, sh.write("s.py", SERVICE))
    is_idle = {"stuck": False, "checkout": False, "worker": True, "MainThread": True}

    def dumped():
        return {(row["name"].split("_")[0], row["is_idle"]) for row in dump(sh, process.pid)["threads"]}

    until(lambda: dumped() == set(is_idle.items()), 20)
    text = sh.check("tare", "dump", process.pid).stdout
    assert text.index("2 threads idle") < text.index("2 threads waiting")
    text, seen = attach(sh, process.pid, 1)
    for mark, idles in is_idle.items():
        times = [own(sh, seen, mark, field) for field in ("wait_s", "idle_s")]
        assert times[idles] > 0.5 and times[not idles] < 0.1, mark
    assert "other.acquire()" in text and not found(seen, "mostly_waiting")


def test_threads_that_never_get_the_one_connection(sh, start):
    source = """
        import queue, threading, time
        pool = queue.Queue(); pool.put("connection")
        def client():
            while True:
                connection = pool.get()  # checkout
                time.sleep(0.03)
                pool.put(connection)
        for _ in range(4): threading.Thread(target=client).start()
        print("ready")
    """
    process = start(sys.executable, sh.write("s.py", source))
    _, seen = attach(sh, process.pid, 2)
    assert own(sh, seen, "checkout", "wait_s") > 2 * seen["wall_s"]
    assert not any(row["is_idle"] for row in dump(sh, process.pid)["threads"] if row["name"] != "MainThread")
