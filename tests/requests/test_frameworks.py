"""Routes of real frameworks, under real servers."""

import signal
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest
from serving import (
    counts,
    dump,
    found,
    get,
    is_between,
    load,
    marked,
    query,
    recorded,
    requests,
    roughly,
    server,
    until,
)

HOW = pytest.mark.parametrize("how", [pytest.param("run", marks=pytest.mark.soak), "--requests", "attach"])
GUNICORN = "-m gunicorn --bind 127.0.0.1:{port} --log-level warning "
UVICORN = "-m uvicorn --host 127.0.0.1 --port {port} --log-level warning "

FLASK = """
    import sqlite3, time
    import flask
    from spend import spend
    app = flask.Flask("shop")
    @app.get("/users/<name>")
    def user(name):
        sqlite3.connect(":memory:").execute("select ?", (name,))
        time.sleep(0.06)
        return "ok"
    @app.get("/work")
    def work():
        return "ok"
    @app.after_request
    def serialise(response):
        if flask.request.path == "/work": spend(0.02)
        return response
    @app.get("/stream")
    def stream():
        return (time.sleep(0.02) or "ok" for _ in range(3))
    routed = app.wsgi_app
    def middleware(environ, start_response):
        time.sleep(0.02)
        return routed(environ, start_response)
    app.wsgi_app = middleware
"""


@HOW
@pytest.mark.parametrize(
    "command",
    [
        GUNICORN + "--workers 2 s:app",
        GUNICORN + "--threads 3 s:app",
        GUNICORN + "--worker-class gevent s:app",
        "uwsgi.py --http-socket 127.0.0.1:{port} --master --processes 2 --disable-logging --module s:app",
    ],
    ids=["sync", "threads", "gevent", "uwsgi"],
)
def test_flask(sh, command, how):
    sh.write("s.py", FLASK)
    sh.write("uwsgi.py", "import pyuwsgi; pyuwsgi.run()")
    with recorded(sh, command, how) as port:
        took_s = load(
            port, [it for name in "abcdefghijklmnopqrst" for it in (f"/users/{name}", "/work", "/stream")], 2
        )
    seen = sh.report("out.tare")
    rows = requests(seen)
    assert set(rows) == {"GET /users/<name>", "GET /work", "GET /stream"}
    assert is_between(1.6, rows["GET /users/<name>"]["wait_s"], took_s["users"])
    assert rows["GET /work"]["cpu_s"] == roughly(0.4)
    # uWSGI goes through the body from C.
    assert "uwsgi" in command or is_between(1.6, rows["GET /stream"]["wait_s"], took_s["stream"])
    if how == "--requests":
        assert counts(seen) == {"GET /users/<name>": (20, 20), "GET /work": (20, 0), "GET /stream": (20, 0)}


@pytest.mark.few_pythons
def test_flask_on_each_python(sh, python):
    source = (
        FLASK
        + "\n    from served import call_wsgi\n    for name in 'abcde': call_wsgi(app, f'/users/{name}')"
    )
    env = {"PYTHONPATH": f"{sh.environment()['PYTHONPATH']}:{sysconfig.get_path('purelib')}"}
    assert counts(sh.profile_python(source, python, flags=["--requests"], env=env)[1]) == {
        "GET /users/<name>": (5, 5)
    }


FASTAPI = """
    import asyncio, time
    import fastapi
    from starlette.applications import Starlette
    from starlette.responses import PlainTextResponse
    from starlette.routing import Route
    from spend import spend
    app, router = fastapi.FastAPI(), fastapi.APIRouter()
    @app.middleware("http")
    async def passing(request, call_next):
        return await call_next(request)
    @router.get("/wait/{name}")
    async def wait(name: str):
        await asyncio.sleep(0.08)
    @app.get("/work")
    def work():
        spend(0.02)
        time.sleep(0.05)
    async def item(request):
        spend(0.02)
        return PlainTextResponse("ok")
    app.include_router(router, prefix="/api")
    app.mount("/shop", Starlette(routes=[Route("/items/{name}", item)]))
"""


@HOW
@pytest.mark.parametrize("loop", [pytest.param("asyncio", marks=pytest.mark.soak), "uvloop"])
def test_fastapi_and_starlette(sh, loop, how):
    sh.write("s.py", FASTAPI)
    with recorded(sh, UVICORN + f"--loop {loop} s:app", how) as port:
        paths = [
            it
            for name in "abcdefghijklmnopqrst"
            for it in (f"/api/wait/{name}", "/work", f"/shop/items/{name}")
        ]
        took_s = load(port, paths, 1)
    seen = sh.report("out.tare")
    wait, work, item = (
        requests(seen)[f"GET {it}"] for it in ("/api/wait/{name}", "/work", "/shop/items/{name}")
    )
    assert len(seen["requests"]) == 3 and wait["cpu_s"] < 0.2
    assert [work["cpu_s"], item["cpu_s"]] == roughly([0.42, 0.42])
    for row, least_s, first in [(wait, 1.6, "api"), (work, 1.4, "work"), (item, 0.4, "shop")]:
        assert is_between(least_s, row["cpu_s"] + row["wait_s"], took_s[first] + 0.1)
    assert how != "--requests" or set(counts(seen).values()) == {(20, 0)}


DJANGO = """
    import os, time
    import django
    from django.conf import settings
    from django.core.asgi import get_asgi_application
    from django.core.wsgi import get_wsgi_application
    from django.db import connection, models
    from django.http import HttpResponse
    from django.shortcuts import render
    from django.urls import include, path, re_path
    from spend import spend
    settings.configure(
        ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], MIDDLEWARE=["s.middleware"],
        TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates", "DIRS": [os.getcwd()]}],
        DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", "NAME": "postgres",
                               "USER": "postgres", "HOST": "127.0.0.1", "PORT": os.environ["PORT"]}},
    )
    django.setup()
    class Order(models.Model):
        earlier = models.ForeignKey("self", models.CASCADE)
        class Meta: app_label, db_table = "shop", os.environ["TABLE"]
        def total(self): return spend(0.002)
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    Order.objects.bulk_create(Order(id=number, earlier_id=1) for number in range(1, 13))
    def middleware(get_response):
        return lambda request: time.sleep(0.01) or get_response(request)
    def orders(request, name):
        return render(request, "orders.html", {"orders": list(Order.objects.all())})
    def report(request, year):
        connection.cursor().execute("select pg_sleep(%s)", [float(request.GET.get("s", 0.08))])  # slow
        return HttpResponse()
    urlpatterns = [path("shop/", include([path("orders/<slug:name>", orders)]))]
    urlpatterns += [re_path(r"^report/(?P<year>[0-9]{4})/$", report)]
    wsgi, asgi = get_wsgi_application(), get_asgi_application()
"""
PAGE = "{% for order in orders %}\n{{ order.earlier.id }}\n{{ order.total }}\n{% endfor %}\n"


def write_django(sh, postgres):
    sh.write("s.py", DJANGO)
    sh.write("orders.html", PAGE)
    return {"PORT": str(postgres.port), "TABLE": f"orders_{abs(hash(sh.folder))}"}


@HOW
@pytest.mark.parametrize("command", [GUNICORN + "--threads 2 s:wsgi", "asgi.py {port}"], ids=["wsgi", "asgi"])
def test_django_on_postgresql(sh, postgres, command, how):
    env = write_django(sh, postgres)
    sh.write(
        "asgi.py", "import s, sys, uvicorn; uvicorn.run(s.asgi, port=int(sys.argv[1]), log_level='warning')"
    )
    with recorded(sh, command, how, env) as port:
        paths = [it for name in "abcdefghijklmnopqrst" for it in (f"/shop/orders/{name}", "/report/2020/")]
        took_s = load(port, paths, 1)
    seen = sh.report("out.tare")
    orders, report = requests(seen)["GET /shop/orders/<slug:name>"], requests(seen)["GET /report/<year>/"]
    slow = query(seen, "pg_sleep")
    assert (len(seen["requests"]), slow["line"], slow["request"]) == (2, marked(sh, "slow"), report["name"])
    assert [slow["total_s"], report["database_s"]] == roughly([1.6, 1.6])
    assert is_between(1.8, report["wait_s"], took_s["report"])
    assert seen["peers"][0]["address"] == f"127.0.0.1:{postgres.port}"
    if how == "--requests":
        logged = postgres.log.read_text().count(f'FROM "{env["TABLE"]}"')
        counted = sum(
            row["count"] or 0 for row in seen["queries"] if f'FROM "{env["TABLE"]}"' in row["statement"]
        )
        assert orders["count"] == 20 and counted == logged == 260 <= orders["queries"]
        [repeated] = found(seen, "repeated_query")
        assert (repeated["file"], repeated["line"]) == (str(sh.folder / "orders.html"), 2)
    text = sh.check("tare", "report", "out.tare", "--at", "orders.html:3").stdout
    assert "{{ order.total }}" in text and "total" in text.split("{{ order.total }}", 1)[1]


def test_dump_names_the_request_and_the_statement(sh, postgres):
    env = write_django(sh, postgres)
    with server(sh, GUNICORN + "s:wsgi", env=env) as (port, process), ThreadPoolExecutor() as pool:
        pool.submit(get, port, "/report/2020/?s=3")
        [thread] = until(
            lambda: [it for it in dump(sh, process.pid)["threads"] if "sleep" in (it["statement"] or "")]
        )
    assert (thread["request"], thread["statement"]) == ("GET /report/<year>/", "select pg_sleep(?)")


def test_dump_names_the_requests_of_tasks_and_of_their_threads(sh):
    sh.write("s.py", FASTAPI.replace("0.08", "3").replace("0.05", "3"))
    with server(sh, UVICORN + "s:app") as (port, process), ThreadPoolExecutor() as pool:
        for path in ("/work", "/api/wait/a"):
            pool.submit(get, port, path)

        def served():
            seen = dump(sh, process.pid)
            return [{it["request"] for it in seen[sort]} - {None} for sort in ("threads", "tasks")]

        until(lambda: served() == [{"GET /work"}, {"GET /work", "GET /api/wait/{name}"}], 20)


@pytest.mark.parametrize("flags", [[], ["--requests"]], ids=["sampled", "counted"])
def test_celery_tasks(sh, redis, flags):
    sh.write(
        "s.py",
        f"""
        import sqlite3, time, celery
        app = celery.Celery("s", broker="redis://127.0.0.1:{redis.port}/{len(flags)}", backend="redis://127.0.0.1:{redis.port}")
        @app.task(name="shop.send_mail")
        def send_mail():
            sqlite3.connect(":memory:").execute("select 1")
            time.sleep(0.1)
        """,
    )
    worker = [
        "-m",
        "celery",
        "-A",
        "s",
        "worker",
        "--concurrency",
        "2",
        "--without-mingle",
        "--without-gossip",
    ]
    words = ["tare", "run", "-q", "-o", "out.tare", *flags, sys.executable, *worker]
    with subprocess.Popen(words, cwd=sh.folder, env=sh.environment(), start_new_session=True) as process:
        try:
            sh.check(
                sys.executable,
                "-c",
                "import s; [it.get(60) for it in [s.send_mail.delay() for _ in range(12)]]",
            )
        finally:
            process.send_signal(signal.SIGTERM)
    [row] = sh.report("out.tare")["requests"]
    assert row["name"] == "task shop.send_mail" and row["wait_s"] > 0.7
    assert (row["count"], row["queries"]) == ((12, 12) if flags else (None, None))
