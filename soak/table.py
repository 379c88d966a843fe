"""The programs. Their sources, in programs/, only give real runtimes and libraries something to do."""

from dataclasses import replace

from soak.program import Needs, Program

# Runs in each mode, for a program that takes a tenth of a second or so.
OFTEN = 100
PYTHONS = ["3.11", "3.12", "3.13", "3.14", "3.15"]


def python(name: str, script: str, pip: str = "", conda: str = "python=3.13", flags: str = "") -> Program:
    needs = Needs(conda=conda, pip=pip)
    interpreter = f"$INSTALLED/conda/{needs.prefix.name}/bin/python"
    return Program(name, f"{interpreter} {flags} $SOURCES/{script}", needs)


def storm(version: str) -> Program:
    command = f"$INSTALLED/conda/python{version}/bin/python $SOURCES/storm.py 10"
    return Program(f"storm-{version}", command, Needs(conda=f"python={version}"), is_filler=True)


def go(build: str) -> Needs:
    tool = 'CC=gcc GOCACHE="$PWD/go-cache" "$INSTALLED/conda/go-nocgo1.23/bin/go"'
    return Needs("build-essential python3", "go-nocgo=1.23", build=build.replace("go build", f"{tool} build"))


def churn(name: str, compiler: str, debian: str = "") -> Needs:
    compile_it = compiler.replace("churn.c", '-O1 -g -pthread "$SOURCES/churn.c"')
    return Needs(debian=f"build-essential {debian}", build=f"{compile_it} -o {name}")


def compiled(name: str, flags: str = "", debian: str = "") -> Needs:
    return Needs(
        f"build-essential {debian}", build=f'gcc -O1 -g -pthread {flags} "$SOURCES/{name}.c" -o {name}'
    )


GO_LIBRARY = go(
    'CGO_ENABLED=1 go build -buildmode=c-shared -o libwork.so "$SOURCES/work.go" "$SOURCES/with_cgo.go"\n'
    'gcc "$SOURCES/go_host.c" -L. -lwork -Wl,-rpath,"$PWD" -o go-library'
)
LFS = Needs(debian="git", conda="git-lfs")
CHURN = churn("churn", "gcc churn.c")

PROGRAMS = [
    Program(
        "go-static",
        "$INSTALLED/built/go-static",
        go('CGO_ENABLED=0 go build -o go-static "$SOURCES/work.go"'),
        repeats=10,
        is_sampled=False,
    ),
    Program(
        "go-pie",
        "$INSTALLED/built/go-pie",
        go('CGO_ENABLED=0 go build -buildmode=pie -o go-pie "$SOURCES/work.go"'),
        repeats=OFTEN,
        is_sampled=False,
    ),
    Program(
        "go-cgo",
        "$INSTALLED/built/go-cgo",
        go('CGO_ENABLED=1 go build -o go-cgo "$SOURCES/work.go" "$SOURCES/with_cgo.go"'),
        repeats=OFTEN,
    ),
    Program("go-library", "$INSTALLED/built/go-library", GO_LIBRARY, repeats=OFTEN),
    Program(
        "go-in-python",
        "/usr/bin/python3 $SOURCES/go_host.py $INSTALLED/built/libwork.so",
        GO_LIBRARY,
        repeats=10,
    ),
    # conda-forge's is position-independent and has no libc, while Debian's uses cgo.
    Program("git-lfs-start", "$INSTALLED/conda/git-lfs/bin/git-lfs version", LFS, OFTEN, is_sampled=False),
    Program("git-lfs", "bash $SOURCES/git_lfs.sh $INSTALLED/conda/git-lfs/bin", LFS, repeats=5),
    Program("git-lfs-cgo", "bash $SOURCES/git_lfs.sh /usr/bin", Needs("git git-lfs"), repeats=5),
    Program("erlang", "escript $SOURCES/ring.erl", Needs("erlang-base"), repeats=5),
    Program("jvm", "java -Xmx128m $SOURCES/Pool.java", Needs("default-jdk-headless")),
    Program("node", "$INSTALLED/conda/nodejs22/bin/node $SOURCES/workers.js", Needs(conda="nodejs=22")),
    Program("ruby", "ruby $SOURCES/fibers.rb", Needs("ruby"), repeats=5),
    Program("perl", "perl $SOURCES/forks.pl", Needs("perl"), repeats=OFTEN),
    Program("luajit", "luajit $SOURCES/coroutines.lua", Needs("luajit"), repeats=OFTEN),
    Program("postgresql", "bash $SOURCES/postgresql.sh", Needs("postgresql-15")),
    Program("redis", "bash $SOURCES/redis.sh", Needs("redis-server")),
    Program("sqlite", "sqlite3 :memory: '.read $SOURCES/queries.sql'", Needs("sqlite3"), repeats=OFTEN),
    Program("ripgrep", "rg -j4 -q 'x\\w+7z{9}' /usr/include", Needs("ripgrep"), 20, status=1),
    Program("pipeline", "bash $SOURCES/pipeline.sh", Needs("xz-utils zstd"), repeats=20),
    Program("make", "make -s -j2 -f $SOURCES/build.mk", Needs("build-essential clang")),
    Program("glibc", "$INSTALLED/built/churn", CHURN, repeats=OFTEN),
    Program(
        "jemalloc",
        "$INSTALLED/built/jemalloc",
        churn("jemalloc", "gcc churn.c -l:libjemalloc.so.2", "libjemalloc2"),
        repeats=OFTEN,
    ),
    Program(
        "boehm-gc",
        "$INSTALLED/built/boehm-gc",
        churn("boehm-gc", "gcc -DCOLLECTED churn.c -lgc", "libgc-dev"),
        repeats=OFTEN,
    ),
    Program(
        "musl",
        "$INSTALLED/built/musl",
        churn("musl", "musl-gcc churn.c", "musl-tools"),
        repeats=20,
        is_sampled=False,
    ),
    Program("asan", "$INSTALLED/built/asan", churn("asan", "gcc -fsanitize=address,undefined churn.c"), 10),
    Program("tsan", "$INSTALLED/built/tsan", churn("tsan", "gcc -fsanitize=thread churn.c"), repeats=5),
    Program("lsan", "$INSTALLED/built/leak_checks", compiled("leak_checks", "-fsanitize=leak"), repeats=10),
    *(
        Program(f"transfers-{kind}", f"$INSTALLED/built/transfers {kind}", compiled("transfers"), repeats=10)
        for kind in ("pipe", "socket", "terminal")
    ),
    Program("transfers-print", "bash $SOURCES/printing.sh /usr/bin/python3", Needs("python3"), repeats=10),
    Program(
        "setuid",
        "$INSTALLED/built/setuid",
        compiled("setuid", debian="passwd util-linux"),
        repeats=10,
        is_sampled=False,
        is_unprivileged=True,
    ),
    Program(
        "valgrind",
        "valgrind -q --error-exitcode=9 $INSTALLED/built/churn",
        churn("churn", "gcc churn.c", "valgrind"),
        is_sampled=False,
    ),
    Program(
        "qemu-user",
        "qemu-x86_64 $INSTALLED/built/churn",
        churn("churn", "gcc churn.c", "qemu-user"),
        repeats=5,
        is_sampled=False,
    ),
    python("gevent", "green_echo.py", "gevent"),
    python("sqlalchemy", "async_orm.py", "sqlalchemy[asyncio] aiosqlite"),
    python("gunicorn", "web_server.py", "gunicorn flask"),
    python("polars", "data_frames.py", "polars"),
    python("duckdb", "analytics.py", "duckdb"),
    python("numba", "jit_kernels.py", "numba"),
    python("pytorch", "training.py", conda="pytorch-cpu"),
    python("python-dev", "pools.py", flags="-X dev"),
    replace(python("free-threaded", "pools.py", conda="python-freethreading"), can_import_tare=False),
    replace(
        python("free-threaded-storm", "storm.py 10", conda="python-freethreading"),
        can_import_tare=False,
        repeats=5,
    ),
    python("subinterpreters", "interpreters.py", conda="python=3.14"),
    Program(
        "python-host",
        "$INSTALLED/built/python-host $INSTALLED/conda/python3.13/lib/libpython3.13.so $SOURCES/storm.py 3",
        Needs("build-essential", "python=3.13", build='gcc -pthread "$SOURCES/python_host.c" -o python-host'),
        repeats=5,
    ),
    *map(storm, PYTHONS),
]

# The cut that the test command runs.
QUICK = ["go-cgo", "go-library", "git-lfs-start", "git-lfs", "erlang", "boehm-gc", "gevent", "sqlalchemy"]
