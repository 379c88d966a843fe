"""Requests on the page."""

from made_service import DATABASE, ORDERS, SEARCH, at, shop, with_slow_ones
from playwright.sync_api import expect
from reading import back, reload, rows, type_range


def bars(page):
    titles = page.locator("#histogram span").evaluate_all("bars => bars.map(bar => bar.title)")
    return [count for title in titles if (count := int(title.split(": ")[1].split()[0]))]


def lines(page):
    return " ".join(cell for row in rows(page, "#lines") for cell in row)


def test_the_table_of_requests_drives_the_other_views(sh, show):
    page = show("report", shop().save(sh))
    statement = page.locator("tr[data-statement]")
    assert bars(page) == [20, 20] and DATABASE in page.inner_text("main")
    page.get_by_role("button", name=SEARCH).click()
    assert "search.py:8" in lines(page) and "views.py" not in lines(page) and bars(page) == [20]
    expect(statement).to_be_hidden()
    page.get_by_role("button", name=ORDERS).click()
    reload(page)
    assert rows(page, "#lines")[0][0] == "1.20 s" and "search.py" not in lines(page)
    expect(statement).to_be_visible()
    type_range(page, 0.5, 1.5)
    expect(page.locator("#lengths")).to_have_text(f"{ORDERS} 8 requests · p50 100 ms · p99 100 ms")


def test_a_slow_request_links_to_its_moment(sh, show):
    for metric, track in (("wait_ns", 0), ("await_ns", 2)):
        service = with_slow_ones(([at("views.py", 40)], 90, metric, {"track": track}))
        page = show("report", service.save(sh))
        assert bars(page) == [36, 4]
        page.get_by_role("link", name="100 ms at 0.050 s").click()
        expect(page.locator("#to")).to_have_value("0.150")
        assert [row[0] for row in rows(page, "#lines")] == ["90.0 ms", "10.0 ms"]
        expect(page.locator("#longest a").first).to_have_text("100 ms at 0.050 s")
        back(page)
        expect(page.locator("#request")).to_have_value("")


def test_requests_that_were_not_counted_have_no_histogram(sh, show):
    page = show("report", shop(is_counted=False).save(sh))
    page.get_by_role("button", name=SEARCH).click()
    expect(page.locator("#latency")).to_be_hidden()
    assert "views.py" not in lines(page)


def test_a_diff_leads_with_the_requests(sh, show):
    page = show("diff", shop().save(sh, "old.tare"), shop(runs=5).save(sh, "new.tare"))
    expect(page.locator(".verdict")).to_have_text("Time per request served")
    assert rows(page, "main")[0][:4] == ["-50.0 ms", "100 ms", "50.0 ms", "30 → 5"]
