"""examples/service, attached to under load."""

import shutil
import socket
import sys
from pathlib import Path

import pytest
from attaching import attach

EXAMPLE = Path(__file__).parents[2] / "examples" / "service"


@pytest.mark.parametrize("loop", [pytest.param("asyncio", marks=pytest.mark.soak), "uvloop"])
def test_the_first_screen_names_all_the_causes(sh, start, loop):
    shutil.copytree(EXAMPLE, sh.folder, dirs_exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    announced = ["sh", "-c", 'echo started; exec "$@" > /dev/null', "sh", sys.executable]
    server = start(*announced, "-m", "uvicorn", "app:app", "--port", port, "--loop", loop)
    sh.check(sys.executable, "load.py", port, 0.1)
    start(*announced, "load.py", port, 60)
    text, seen = attach(sh, server.pid, 5)
    report = text.split("\n\n", 1)[1]
    assert "order.customer" in report.split("CPU  where")[1].splitlines()[1]
    assert "asyncio.sleep(0.5)" in report.split("awaiting")[1].splitlines()[1]
    lines = {
        row["name"]: (sh.folder / "app.py").read_text().splitlines()[row["line"] - 1]
        for row in seen["requests"]
    }
    assert "time.sleep(0.3)" in lines["GET /prices/{cents}"] and "order.customer" in lines["GET /orders"]
    assert any(
        "time.sleep(0.2)" in note["message"] for note in seen["findings"] if note["code"] == "loop_blocked"
    )
