"""Bare WSGI and ASGI applications, on every interpreter."""

import gzip
import json
import subprocess
import sys

import pytest
from serving import attach_to_the_end, counts, is_between, marked, query, requests, roughly

EXACT = ["--requests"]
BOTH = pytest.mark.parametrize("flags", [[], EXACT], ids=["sampled", "counted"])


def saved_text(sh):
    return gzip.decompress((sh.folder / "out.tare").read_bytes()).decode(errors="replace")


@BOTH
def test_wsgi_requests_and_sqlite_statements(sh, python, flags):
    source = """
        import sqlite3, time
        from served import call_wsgi
        from spend import spend
        db = sqlite3.connect(":memory:")
        SERIES = "with recursive n(i) as (select 1 union all select i + 1 from n limit 150000)"
        db.execute(f"create table item as {SERIES} select i, 'x' as name from n")
        def application(env, start_response):
            if env["PATH_INFO"].startswith("/users"):
                secret = "priv".upper() + "ATE"
                db.execute(f"select count(*) from item where name like '%{secret}%'").fetchall()  # scan
                db.execute("select i from item where i < 3 or name like ?", (secret,)).fetchall()  # fetch
                for _ in db.execute("select name from item where i < 3 or name like '%y%'"):  # loop
                    time.sleep(0.005)
            else:
                spend(0.02)
            return [b""]
        def middleware(environ, start_response):
            return application(dict(environ), start_response)
        time.sleep(0.2)
        for number in range(30):
            call_wsgi(middleware, f"/users/{number}/posts")
            call_wsgi(middleware, "/work", "POST")
    """
    _, seen = sh.profile_python(source, python, flags=flags)
    users, work = requests(seen)["GET /users/*/posts"], requests(seen)["POST /work"]
    assert len(seen["requests"]) == 2 and work["cpu_s"] == sh.about(0.6, 0.15) and work["database_s"] == 0
    assert (
        users["wait_s"] == roughly(0.3) and 0.7 * users["cpu_s"] < users["database_s"] < 1.1 * users["cpu_s"]
    )
    for mark, text in [
        ("scan", "count(*) from item where name like ?"),
        ("fetch", "select i from"),
        ("loop", "select name"),
    ]:
        row = query(seen, text)
        assert (row["line"], row["request"], row["count"]) == (
            marked(sh, mark),
            users["name"],
            30 if flags else None,
        )
        assert row["total_s"] > 0.1 * users["database_s"]
    assert (
        counts(seen) == {users["name"]: (30, 90), work["name"]: (30, 0)} if flags else users["count"] is None
    )
    assert "PRIVATE" not in saved_text(sh)


CHILDREN = """
    import asyncio, json, sqlite3, time
    from served import call_asgi
    from spend import spend
    db = sqlite3.connect(":memory:", check_same_thread=False)
    def work():
        spend(0.02)
        time.sleep(0.05)
        db.execute("select 1")
    async def child():
        db.execute("select 1")
        spend(0.02)
        await asyncio.sleep(0.05)
    async def group():
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(child())
    WAYS = {
        "await": child,
        "task": lambda: asyncio.create_task(child()),
        "gather": lambda: asyncio.gather(child()),
        "group": group,
        "wait": lambda: asyncio.wait([asyncio.create_task(child())]),
        "shield": lambda: asyncio.wait_for(asyncio.shield(child()), 60),
        "thread": lambda: asyncio.to_thread(work),
        "executor": lambda: asyncio.get_running_loop().run_in_executor(None, work),
    }
    async def application(scope, receive, send):
        await WAYS.get(scope["path"][1:], lambda: asyncio.sleep(0.3))()
    async def main():
        await asyncio.gather(call_asgi(application, "/first"), call_asgi(application, "", "lifespan"))
        took_s = dict.fromkeys(WAYS, 0)
        for way in [*WAYS] * 8:
            took_s[way] -= time.monotonic()
            await asyncio.create_task(call_asgi(application, f"/{way}"))
            took_s[way] += time.monotonic()
        print(json.dumps(took_s))
    asyncio.run(main())
"""


@BOTH
def test_a_request_keeps_its_name_in_its_tasks_and_threads(sh, python, flags):
    done, seen = sh.profile_python(CHILDREN, python, flags=flags)
    rows = requests(seen)
    assert len(rows) == 9 and rows.pop("GET /first")["cpu_s"] < 0.05
    assert {name: row["cpu_s"] for name, row in rows.items()} == dict.fromkeys(rows, sh.about(0.16, 0.08))
    # A parent's wait for its child is not counted again.
    for way, took_s in json.loads(done.stdout).items():
        assert is_between(0.4, rows[f"GET /{way}"]["wait_s"] + 0.16, took_s), way
    if flags:
        assert counts(seen) == dict.fromkeys(rows, (8, 8)) | {"GET /first": (1, 0)}


def test_overlapping_requests_do_not_mix_and_have_their_true_lengths(sh, python):
    source = """
        import asyncio, json, sqlite3, time
        from served import call_asgi
        db, lengths = sqlite3.connect(":memory:"), {"a": [], "b": [], "c": []}
        async def application(scope, receive, send):
            name, start = scope["path"][1], time.perf_counter()
            early = asyncio.create_task(queries("abc".index(name) + 1))
            try:
                await asyncio.sleep(0.03 * (len(lengths[name]) % 4 + 1))
                await early
                if name == "b": raise KeyError
                if name == "c": await asyncio.sleep(60)
            finally:
                lengths[name].append(time.perf_counter() - start)
        async def queries(count):
            for _ in range(count):
                db.execute("select 1")
        async def main():
            for _ in range(10):
                calls = (asyncio.wait_for(call_asgi(application, f"/{name}"), 0.15) for name in "abc" * 5)
                await asyncio.gather(*calls, return_exceptions=True)
        asyncio.run(main())
        print(json.dumps(lengths))
    """
    done, seen = sh.profile_python(source, python, flags=EXACT)
    assert counts(seen) == {"GET /a": (50, 50), "GET /b": (50, 100), "GET /c": (50, 150)}
    for name, lengths in json.loads(done.stdout).items():
        row, lengths = requests(seen)[f"GET /{name}"], sorted(lengths)
        truth = [lengths[24], lengths[49], lengths[49], sum(lengths)]
        assert [row["p50_s"], row["p99_s"], row["max_s"], row["total_s"]] == pytest.approx(truth, rel=0.1)


def test_counting_changes_nothing_that_the_program_sees(sh, python):
    source = """
        import asyncio, gc, inspect, sqlite3, sys, traceback, weakref
        from served import call_asgi, call_wsgi
        db = sqlite3.connect(":memory:")
        class Held: pass
        def application(environ, start_response):
            environ["held"] = held = Held()
            print(len(inspect.stack()), sys.version_info < (3, 12) or sys.getrefcount(environ))
            weakref.finalize(held, print, "freed")
            db.execute(environ["PATH_INFO"][1:])
            return []
        def streaming(environ, start_response):
            yield b"a"
        async def failing(scope, receive, send):
            await asyncio.sleep(0)
            db.cursor().execute()
        def deceiving(environ, start_response): return environ
        for attempt in (
            lambda: call_wsgi(streaming, "/"),
            lambda: call_wsgi(application, "/select 1"),
            lambda: call_wsgi(application, "/select nothing"),
            lambda: asyncio.run(call_asgi(failing, "/")),
            lambda: failing({}, None, None).throw(KeyError),
            lambda: [deceiving(it, print) for it in (None, 7, {1: 2, object(): 3}, {"REQUEST_METHOD": 5})][1],
            lambda: db.execute(b"\\xff"),
        ):
            try:
                print(attempt())
            except Exception:
                print(traceback.format_exc())
            gc.collect()
    """
    plain = sh.check(python, sh.write("s.py", source))
    done, seen = sh.profile_python(source, python, flags=EXACT)
    assert (done.returncode, done.stdout) == (0, plain.stdout)
    assert requests(seen)["GET /"]["count"] == 2 and requests(seen)["GET /select nothing"]["queries"] == 1


def test_endless_names_end_in_one_row(sh):
    source = """
        import sqlite3
        from served import call_wsgi
        db = sqlite3.connect(":memory:")
        def application(environ, start_response):
            db.execute(f"select 1 as {environ['PATH_INFO'][1:]}")
            return []
        for number in range(6000):
            call_wsgi(application, "/x" + "".join(chr(97 + int(digit)) for digit in str(number)))
    """
    _, seen = sh.profile_python(source, flags=EXACT)
    assert len(seen["requests"]) == 257 and requests(seen)["[other]"]["count"] == 6000 - 256
    assert len({row["statement"] for row in seen["queries"]}) == 4097
    assert sum(row["count"] for row in seen["queries"]) == 6000


def test_a_forked_worker_counts_its_own(sh):
    source = """
        import os, sqlite3
        from served import call_wsgi
        def application(environ, start_response):
            sqlite3.connect(":memory:").execute("select 1")
            return []
        def serve(): call_wsgi(application, "/")
        for has_forked in (False, True):
            if has_forked and os.fork(): os.wait()
            serve()
    """
    assert counts(sh.profile_python(source, flags=EXACT)[1]) == {"GET /": (3, 3)}


def test_a_request_too_brief_for_a_sample_is_counted_but_not_beside_other_counts(sh, interpreter):
    source = """
        from served import call_wsgi
        def application(environ, start_response): return []
        call_wsgi(application, "/")
    """
    assert counts(sh.profile_python(source, interpreter("3.13"), flags=EXACT)[1]) == {"GET /": (1, 0)}
    refused = sh.tare("run", "--requests", "--leaks", "s.py")
    assert refused.returncode != 0 and "--leaks" in refused.stderr


def test_a_thread_that_outlives_its_request_takes_none_of_its_time(sh):
    source = """
        import contextvars, threading, time
        from served import call_wsgi
        def application(environ, start_response):
            threading.Thread(target=contextvars.copy_context().run, args=(time.sleep, 2)).start()
            time.sleep(0.2)
            return []
        call_wsgi(application, "/")
    """
    assert 0.25 < requests(sh.profile_python(source, flags=EXACT)[1])["GET /"]["wait_s"] < 1


def test_an_attached_request_has_its_time_in_the_queue(sh):
    source = """
        import os, subprocess, sys, time
        from served import call_wsgi
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        hogs = [subprocess.Popen(["timeout", "60", "sh", "-c", "while :; do :; done"]) for _ in range(2)]
        def application(environ, start_response):
            sum(range(300_000))
            return [b""]
        print("ready", flush=True), input()
        start = time.monotonic()
        while time.monotonic() < start + 2:
            call_wsgi(application, "/crowded")
        print(time.monotonic() - start), [hog.terminate() for hog in hogs]
    """
    words, pipes = (
        [sys.executable, sh.write("s.py", source)],
        dict.fromkeys(["stdin", "stdout"], subprocess.PIPE),
    )
    with subprocess.Popen(words, cwd=sh.folder, env=sh.environment(None), text=True, **pipes) as process:
        process.stdout.readline()
        printed, seen = attach_to_the_end(sh, process)
    row = requests(seen)["GET /crowded"]
    assert row["total_s"] == pytest.approx(float(printed), rel=0.25) and row["cpu_s"] < row["total_s"] / 2
