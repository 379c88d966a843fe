"""Awaiting as a measure of the page."""

import re

import pytest
from reading import rows, type_range, walk


def test_the_flame_graph_has_the_chain_of_awaits_and_follows_a_range(sh, show):
    script = """
        import asyncio
        async def query():
            await asyncio.sleep(1.5)
        async def cache():
            await asyncio.sleep(1.5)
        async def handler():
            await query(); await cache()
        async def main():
            await asyncio.gather(*[handler() for _ in range(10)])
        asyncio.run(main())
    """
    wall_s = sh.profile_python(script)[1]["wall_s"]
    page = show("report", "out.tare")
    page.get_by_label("Measure").select_option(label="Awaiting")
    assert walk(page, "Down").startswith("handler")
    type_range(page, round(wall_s - 1.2, 2), round(wall_s - 0.6, 2))
    first = rows(page, "#lines")[0]
    assert float(first[0].split()[0]) == pytest.approx(6, rel=0.15)
    assert "s.py:6" in " ".join(first)


def test_the_page_ranks_awaits_as_the_terminal_does(sh, show):
    script = """
        import asyncio
        async def idler():
            await asyncio.Event().wait()
        async def brief():
            await asyncio.sleep(0.2)
        async def slow():
            await asyncio.sleep(1.5)
        async def main():
            idlers = [asyncio.create_task(idler()) for _ in range(50)]
            await asyncio.gather(*[brief() for _ in range(20)], slow())
        asyncio.run(main())
    """
    sh.profile_python(script)
    text = sh.check("tare", "report", "out.tare", "--rows", 4).stdout.split("awaiting")[1]
    page = show("report", "out.tare")
    page.get_by_label("Measure").select_option(label="Awaiting")
    for shown in (text, str(rows(page, "#lines"))):
        assert re.findall(r"s\.py:(\d+)", shown)[:4] == ["8", "6", "4", "11"]
