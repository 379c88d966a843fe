"""Four endpoints on PostgreSQL, under Django and FastAPI, behind a middleware that logs their lengths."""

import asyncio
import os
import random
import threading
import time
from collections.abc import Callable
from typing import Any

import fastapi
import psycopg
from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.db import connection
from django.http import HttpRequest, HttpResponse
from django.urls import path

SERVER = {"host": "127.0.0.1", "port": os.environ["PGPORT"], "user": "postgres"}
DATABASE = {
    "ENGINE": "django.db.backends.postgresql",
    "NAME": "postgres",
    "CONN_MAX_AGE": None,
    "OPTIONS": SERVER,
}
settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["127.0.0.1"], DATABASES={"default": DATABASE})
log = os.open("lengths", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
local = threading.local()


def work(kind: str, cursor: Any) -> None:
    if kind == "many":
        for number in range(20):
            cursor.execute("select %s as counted", [number])
    elif kind == "slow":
        cursor.execute("select pg_sleep(%s) as counted", [random.uniform(0.005, 0.025)])
    elif kind == "busy":
        sum(number * number for number in range(random.randrange(20_000, 100_000)))
    else:
        time.sleep(random.expovariate(100))


def note(path: str, start: float) -> None:
    os.write(log, f"{path.split('/')[1]} {start} {time.monotonic() - start}\n".encode())


def view(_: HttpRequest, number: int, kind: str) -> HttpResponse:
    work(kind, connection.cursor())
    return HttpResponse()


def endpoint(kind: str) -> Callable[[int], None]:
    def handle(number: int) -> None:
        if not hasattr(local, "db"):
            local.db = psycopg.connect(**SERVER, autocommit=True)
        work(kind, local.db)

    return handle


urlpatterns = [path(f"{it}/<int:number>", view, {"kind": it}) for it in ("many", "slow", "busy", "wait")]
django_app, fastapi_app = get_wsgi_application(), fastapi.FastAPI()
for name in ("many", "slow", "busy"):
    fastapi_app.get(f"/{name}/{{number}}")(endpoint(name))


@fastapi_app.get("/wait/{number}")
async def wait(number: int) -> None:
    await asyncio.sleep(random.expovariate(100))


def wsgi(environ: dict[str, Any], start_response: Any) -> Any:
    start = time.monotonic()
    response = django_app(environ, start_response)
    note(environ["PATH_INFO"], start)
    return response


async def asgi(scope: dict[str, Any], receive: Any, send: Any) -> None:
    start = time.monotonic()
    await fastapi_app(scope, receive, send)
    if scope["type"] == "http":
        note(scope["path"], start)
