"""`%%tare` in a real Jupyter kernel."""

import pytest
from jupyter_client.manager import KernelManager
from python_report import cpu

CRUNCH = """
from spend import turns
def crunch():
    for _ in turns(0.3): sorted('<b>' * 999)
"""


@pytest.fixture
def cell(sh):
    # Unix sockets, so that the kernel opens no port.
    manager = KernelManager(
        transport="ipc", connection_file=str(sh.folder / "k.json"), ip=str(sh.folder / "k")
    )
    manager.start_kernel(cwd=sh.folder, env=sh.environment({"IPYTHONDIR": str(sh.folder / "ipython")}))
    client = manager.client()
    client.start_channels()

    def execute(source):
        shown = {}

        def keep(message):
            shown[message["msg_type"]] = message["content"]

        return client.execute_interactive(source, output_hook=keep, timeout=120)["content"], shown

    try:
        client.wait_for_ready(120)
        assert execute("%load_ext tare")[0]["status"] == "ok"
        yield execute
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_the_magic_and_the_api_in_cells(sh, cell):
    cell(CRUNCH)
    reply, shown = cell("%%tare -o cell.tare --name kept\ncrunch()\nanswer = 41\nanswer + 1")
    assert reply["status"] == "ok", reply
    assert shown["execute_result"]["data"]["text/plain"] == "42"
    report = shown["display_data"]["data"]
    assert "sorted('<b>' * 999)" in report["text/plain"]
    assert "sorted(" in report["text/html"] and "'<b>'" not in report["text/html"]
    assert cpu(sh.report("cell.tare"), "crunch") == sh.about(0.3, 0.06)
    assert (
        cell("answer, kept.to_dict()['kind']")[1]["execute_result"]["data"]["text/plain"] == "(41, 'profile')"
    )

    reply, shown = cell("%%tare\ncrunch()\n1 / 0")
    assert (reply["ename"], "display_data" in shown) == ("ZeroDivisionError", True)
    assert cell("%%tare --typo\npass")[0]["ename"] == "UsageError"
    assert cell("%tare {answer}")[1]["execute_result"]["data"]["text/plain"] == "{41}"

    source = (
        "import tare\nn = 100_000\ntare.compare(lambda: sum(range(n)), lambda: n * (n - 1) // 2, budget=1)"
    )
    reply, shown = cell(source)
    assert reply["status"] == "ok", reply
    assert "faster" in shown["execute_result"]["data"]["text/html"]
