"""Statements of real database drivers, and the peers of real clients."""

import textwrap

import pytest
from serving import marked, peers, query, requests, roughly

POSTGRES = "host='127.0.0.1', port=PORT, user='postgres'"
SLOW = "select pg_sleep(0.05) as TAG"
# How to connect, and how to run a slow statement. It has a value.
DRIVERS = {
    "psycopg2": (f"psycopg2.connect({POSTGRES}).cursor()", f"db.execute('{SLOW}')"),
    "psycopg": (f"psycopg.connect({POSTGRES})", f"db.execute('{SLOW}')"),
    "psycopg composed": (f"psycopg.connect({POSTGRES})", f"db.execute(psycopg.sql.SQL('{SLOW}'))"),
    "psycopg async": (f"await psycopg.AsyncConnection.connect({POSTGRES})", f"await db.execute('{SLOW}')"),
    "asyncpg": (f"await asyncpg.connect({POSTGRES})", f"await db.fetch('{SLOW}')"),
    "sqlalchemy psycopg2": (
        "sqlalchemy.create_engine(f'postgresql+psycopg2://postgres@127.0.0.1:{PORT}').connect()",
        f"db.execute(sqlalchemy.text('{SLOW}'))",
    ),
    "sqlalchemy.ext.asyncio asyncpg": (
        "await sqlalchemy.ext.asyncio.create_async_engine(f'postgresql+asyncpg://postgres@127.0.0.1:{PORT}', "
        "isolation_level='AUTOCOMMIT').connect()",
        f"await db.execute(sqlalchemy.text('{SLOW}'))",
    ),
}


def program(module, connect, execute, port=0):
    return f"""
        import asyncio, {module}
        from served import call_asgi
        PORT = {port}
        async def application(scope, receive, send):
            for _ in range(scope["path"] == "/slow" and 3):
                {execute}  # slow
            await asyncio.sleep(0.03)
        async def main():
            global db
            db = {connect}
            for path in ["/first"] * 5 + ["/slow"] * 8:
                await call_asgi(application, path)
            import os; os._exit(0)
        asyncio.run(main())
    """


def check(sh, seen, text, flags):
    slow, row = requests(seen)["GET /slow"], query(seen, text)
    assert (row["line"], row["request"], row["total_s"]) == (marked(sh, "slow"), "GET /slow", roughly(1.2))
    assert slow["database_s"] == roughly(1.2) and requests(seen)["GET /first"]["database_s"] == 0
    assert (row["count"], slow["queries"]) == ((24, 24) if flags else (None, None))


BOTH = pytest.mark.parametrize("flags", [[], ["--requests"]], ids=["sampled", "counted"])


@BOTH
@pytest.mark.parametrize("driver", DRIVERS)
def test_postgresql(sh, postgres, driver, flags):
    tag, (connect, execute) = f"t{abs(hash(sh.folder))}", DRIVERS[driver]
    _, seen = sh.profile_python(
        program(driver.split()[0], connect, execute.replace("TAG", tag), postgres.port), flags=flags
    )
    check(sh, seen, f"select pg_sleep(?) as {tag}", flags)
    assert postgres.log.read_text().count(tag) == 24
    assert peers(seen)[f"127.0.0.1:{postgres.port}"] == roughly(1.2)


@BOTH
def test_pymysql(sh, mysql, flags):
    connect = "pymysql.connect(host='127.0.0.1', port=PORT, user='root').cursor()"
    execute = """db.execute('select sleep(0.05), %s, "a"', ["it's \\\\' b"])"""
    _, seen = sh.profile_python(program("pymysql", connect, execute, mysql.port), flags=flags)
    check(sh, seen, "select sleep(?), ?, ?", flags)
    assert query(seen, "sleep")["statement"] == "select sleep(?), ?, ?"


@BOTH
def test_aiosqlite(sh, flags):
    connect = "await aiosqlite.connect(':memory:'); await db.create_function('nap', 1, time.sleep)"
    _, seen = sh.profile_python(
        program("aiosqlite, time", connect, "await db.execute('select nap(0.05)')"), flags=flags
    )
    check(sh, seen, "select nap(?)", flags)


def test_a_commit_has_time_and_a_unix_socket_its_path(sh, postgres):
    source = f"""
        import psycopg, psycopg2, time
        time.sleep(0.2)
        for driver in (psycopg, psycopg2):
            db = driver.connect(host="{postgres.folder}", port={postgres.port}, user="postgres")
            cursor = db.cursor()
            cursor.execute("create temp table t (a int); create function pg_temp.nap() returns trigger "
                "language plpgsql as 'begin perform pg_sleep(0.5); return null; end'; "
                "create constraint trigger nap after insert on t initially deferred for each row "
                "execute function pg_temp.nap(); insert into t values (1)")
            db.commit()  # commit
    """
    _, seen = sh.profile_python(source)
    assert (query(seen, "COMMIT")["line"], query(seen, "COMMIT")["total_s"]) == (
        marked(sh, "commit"),
        roughly(1),
    )
    assert peers(seen) == {f"{postgres.folder}/.s.PGSQL.{postgres.port}": roughly(1)}


BACKEND = """
import asyncio, http.server, os, signal, socket, time
class Slow(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.04)
        self.send_response(200), self.send_header("Content-Length", "0"), self.end_headers()
backend = http.server.HTTPServer(("127.0.0.1", 0), Slow)
PORT, URL = backend.server_port, f"http://127.0.0.1:{backend.server_port}"
child = os.fork() or backend.serve_forever()
print(PORT)
"""
CLIENTS = {
    "urllib": "import urllib.request\nfor _ in range(25): urllib.request.urlopen(URL).read()",
    "gevent": "from gevent import monkey, spawn; monkey.patch_all(); import urllib.request\n"
    "spawn(lambda: [urllib.request.urlopen(URL).read() for _ in range(25)]).join()",
    "httpx": "import httpx, uvloop\nasync def main(client):\n for _ in range(25): await client.get(URL)\n"
    "uvloop.run(main(httpx.AsyncClient(trust_env=False)))",
    "aiohttp": "import aiohttp, uvloop\nasync def main():\n async with aiohttp.ClientSession() as client:\n"
    "  for _ in range(25): await client.get(URL)\nuvloop.run(main())",
    "streams": "async def main():\n for _ in range(25):\n"
    "  reader, writer = await asyncio.open_connection('127.0.0.1', PORT)\n"
    "  writer.write(b'GET / HTTP/1.0\\r\\n\\r\\n'); await reader.read()\nasyncio.run(main())",
    "sock_recv": "async def main(loop):\n for _ in range(25):\n"
    "  it = socket.create_connection(('127.0.0.1', PORT))\n"
    "  it.send(b'GET / HTTP/1.0\\r\\n\\r\\n'); it.setblocking(False); await loop().sock_recv(it, 1)\n"
    "asyncio.run(main(asyncio.get_running_loop))",
}


@pytest.mark.parametrize("client", CLIENTS)
def test_http_clients_with_a_connection_for_each_call(sh, client):
    source = (
        f"{BACKEND}try:\n{textwrap.indent(CLIENTS[client], '    ')}\nfinally: os.kill(child, signal.SIGKILL)"
    )
    done, seen = sh.profile_python(source, env={"no_proxy": "*"})
    assert peers(seen)[f"127.0.0.1:{int(done.stdout)}"] == roughly(1)


def test_redis_with_threads_and_with_tasks(sh, redis):
    source = f"""
        import redis, redis.asyncio, time, uvloop
        start = time.monotonic()
        redis.Redis("127.0.0.1", {redis.port}).blpop("nothing", 0.6)
        uvloop.run(redis.asyncio.Redis(host="127.0.0.1", port={redis.port}).blpop("nothing", 0.9))
        print(time.monotonic() - start)
    """
    done, seen = sh.profile_python(source)
    assert peers(seen) == {f"127.0.0.1:{redis.port}": pytest.approx(float(done.stdout), rel=0.3)}


def test_one_line_with_two_peers_keeps_them_apart(sh):
    source = """
        import os, socket, time
        listeners = {seconds: socket.create_server(("127.0.0.1", 0)) for seconds in (0.3, 0.9)}
        if not os.fork():
            for seconds, listener in listeners.items():
                peer, _ = listener.accept()
                time.sleep(seconds), peer.send(b"x")
            os._exit(0)
        for listener in listeners.values():
            print(listener.getsockname()[1])
            socket.create_connection(listener.getsockname()).recv(1)
    """
    done, seen = sh.profile_python(source)
    assert [peers(seen)[f"127.0.0.1:{port}"] for port in done.stdout.split()] == roughly([0.3, 0.9])
