"""Awaiting as a measure of the page."""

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
