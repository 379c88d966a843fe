"""What the time that is in no line of the user's is called."""

from made_profile import Made, native, py

SITE = "/env/site-packages"


def test_a_frameworks_work_is_not_its_servers(sh):
    server = py("Worker.handle", 9, "app(environ)", file=f"{SITE}/gunicorn/sync.py")
    framework = py("Flask.wsgi_app", 5, "dispatch()", file=f"{SITE}/flask/app.py")
    dumps = py("dumps", 3, "encode()", file="/usr/lib/python3.12/json/__init__.py", origin="runtime")
    made = Made().add(server, framework, py("view", 2, "work()"), cpu=4)
    made.add(server, framework, dumps, cpu=2).add(server, dumps, cpu=1)
    rows = [(row["function"], row["cpu_s"]) for row in made.report(sh)["lines"]]
    assert rows == [("view", 4), ("[flask]", 2), ("[gunicorn]", 1)]


def test_a_librarys_kernels_get_no_advice_on_perf_maps(sh):
    caller = native("sgemm_driver", file=f"{SITE}/torch/lib/libtorch_cpu.so")
    made = Made().add(py("<module>", 1, "layer(x)"), caller, native("[unknown code]", file=None), cpu=1)
    assert made.report(sh)["warnings"] == []
