"""The programs, and how each is run."""

import re
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from soak.program import INSTALLED, Needs

SOURCES = Path(__file__).resolve().parent / "programs"
PYTHON = Needs(
    conda="python=3.12",
    pip="aiohttp django duckdb fastapi flask gevent gunicorn jinja2 joblib numpy pandas pillow polars "
    "pydantic pyyaml redis requests scikit-learn sqlalchemy urllib3 uvicorn",
)
TORCH = Needs(conda="pytorch-cpu")
# Its build for 3.13 cannot load the standard library's extensions.
UWSGI = Needs(conda="uwsgi python=3.12", pip="flask")
REDIS = Needs(conda="redis-server")
BIN = PYTHON.prefix / "bin"


@dataclass(frozen=True)
class Case:
    name: str
    # The file with the marked line.
    source: str
    # Words, which no shell sees. $PORT is a free port on loopback.
    command: str
    needs: tuple[Needs, ...]
    # The field of `lines[]` by which the cause must come first. With none, a finding must name it.
    measure: str | None = "cpu_s"
    flags: str = ""
    # Runs beside the program, and is not profiled.
    backend: str = ""
    # For a server: it gets so many requests, from four clients, and is then told to end.
    requests: int = 0
    # Run in the scratch folder before the program.
    build: str = ""

    def cause(self) -> int:
        lines = (SOURCES / self.source).read_text().splitlines()
        [number] = [number for number, line in enumerate(lines, 1) if re.search(r"(#|//) cause\b", line)]
        return number


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def script(name: str, measure: str | None = "cpu_s", flags: str = "", needs: Needs = PYTHON) -> Case:
    command = f"{quoted(needs.prefix)}/bin/python {quoted(SOURCES)}/{name}.py"
    return Case(name, f"{name}.py", command, (needs,), measure, flags)


def client(name: str, measure: str = "wait_s") -> Case:
    return replace(script(name, measure), backend=script("backend").command)


def gunicorn(name: str, options: str, requests: int) -> Case:
    command = f"{quoted(BIN)}/gunicorn --bind 127.0.0.1:$PORT {options} {name}:app"
    return Case(name, f"{name}.py", command, (PYTHON,), requests=requests)


def uvicorn(name: str, requests: int) -> Case:
    command = f"{quoted(BIN)}/uvicorn --host 127.0.0.1 --port $PORT {name}:app"
    return Case(name, f"{name}.py", command, (PYTHON,), measure=None, requests=requests)


def cxx(name: str, measure: str | None = "cpu_s", flags: str = "") -> Case:
    build = f"g++ -std=c++17 -O2 -g -pthread {quoted(SOURCES)}/{name}.cc -o {name}"
    return Case(name, f"{name}.cc", f"./{name}", (Needs("build-essential"),), measure, flags, build=build)


def rust(name: str, measure: str | None = "cpu_s", flags: str = "") -> Case:
    target, manifest = quoted(INSTALLED / "planted"), quoted(SOURCES / "rust/Cargo.toml")
    build = f"cargo build -q --locked --release --manifest-path {manifest} --target-dir {target}"
    return Case(name, f"rust/src/bin/{name}.rs", f"{target}/release/{name}", (), measure, flags, build=build)


CASES = [
    script("pandas_apply"),
    script("pandas_peak", "peak_resident_bytes", "--memory"),
    script("numpy_copies", flags="--memory"),
    script("numpy_calls", flags="--calls"),
    script("numpy_reads", flags="--io"),
    script("polars_elements"),
    script("duckdb_inserts"),
    script("sklearn_refit"),
    script("joblib_workers"),
    script("yaml_loader"),
    script("pydantic_adapter"),
    script("pillow_pixels"),
    replace(script("jinja_template"), source="templates/orders.html"),
    script("sqlalchemy_queries"),
    script("sqlalchemy_pool", "wait_s"),
    client("urllib3_pool"),
    replace(
        script("redis_pool", "wait_s"),
        needs=(PYTHON, REDIS),
        backend=f"{quoted(REDIS.prefix)}/bin/redis-server --bind 127.0.0.1 --port $PORT",
    ),
    script("queue_pool", "wait_s"),
    script("threading_deadlock", "wait_s"),
    client("requests_serial"),
    client("aiohttp_gather", "await_s"),
    script("futures_gil"),
    script("multiprocessing_child", "wait_s"),
    script("shared_memory_leak", None, "--leaks"),
    gunicorn("flask_app", "--workers 2", 300),
    replace(gunicorn("flask_leak", "", 300), measure=None, flags="--leaks"),
    gunicorn("django_app", "", 200),
    replace(gunicorn("django_app", "", 200), name="django_repeated", measure=None, flags="--requests"),
    replace(
        gunicorn("django_template", "", 200),
        source="templates/invoices.html",
        measure=None,
        flags="--requests",
    ),
    replace(uvicorn("fastapi_cache", 200), flags="--requests"),
    script("gevent_calls", "await_s"),
    Case(
        "flask_uwsgi",
        "flask_app.py",
        f"{quoted(UWSGI.prefix)}/bin/uwsgi --http-socket 127.0.0.1:$PORT --master --processes 2 "
        "--die-on-term --module flask_app:app",
        (UWSGI,),
        requests=300,
    ),
    uvicorn("fastapi_app", 24),
    script("torch_convolution", needs=TORCH),
    script("torch_loader", needs=TORCH),
    script("torch_leak", None, "--leaks", TORCH),
    cxx("queue_workers"),
    cxx("held_mutex", "wait_s"),
    cxx("overloads"),
    cxx("epoll_server"),
    cxx("vector_leak", None, "--leaks"),
    rust("rayon_search"),
    rust("tokio_blocking", "wait_s"),
    rust("map_leak", None, "--leaks"),
]
