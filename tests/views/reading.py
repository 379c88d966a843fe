"""What a reader does on the page of a profile, and sees there."""

from playwright.sync_api import expect


def reload(page):
    page.reload()
    expect(page.locator("html[data-ready]")).to_be_attached()


def back(page):
    """In Firefox, `go_back` may wait for a load, and a step within a page has none."""
    page.evaluate("new Promise(done => { addEventListener('popstate', () => done()); history.back(); })")


def walk(page, *keys):
    """Presses keys in the flame graph, and returns what it says of the box that they lead to."""
    page.locator("#flame").focus()
    for key in keys:
        page.keyboard.press(key if key in ("Enter", "Escape", "End", "Home") else f"Arrow{key}")
    return page.locator("#status").inner_text()


def rows(page, table):
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator(f"{table} tbody tr").evaluate_all(script)


def regions(page):
    """The tables of regions, by name and then by heading."""
    found = {}
    for table in page.locator("table:has([data-region])").all():
        headings = table.locator("th").all_text_contents()
        for name, *cells in rows(table, ""):
            found[name.strip()] = dict(zip(headings[1:], cells, strict=True))
    return found


def pixel(canvas, across, down):
    """The colour at a share of the width, and so many pixels from the top."""
    # Reading a copy avoids Chromium's console warning about repeated reads.
    script = """(canvas, [across, down]) => {
        const copy = new OffscreenCanvas(1, 1).getContext("2d");
        copy.drawImage(canvas, -Math.round(canvas.width * across), -down);
        return [...copy.getImageData(0, 0, 1, 1).data];
    }"""
    return canvas.evaluate(script, [across, down])


def type_range(page, start, end):
    for edge, time in (("#to", end), ("#from", start)):
        # In Firefox, `fill` leaves a field for numbers empty.
        page.locator(edge).select_text()
        page.keyboard.type(str(time))
        page.keyboard.press("Enter")


def track(page, name):
    return page.locator(".track").filter(has_text=name).first


def state_at(page, name, share, down=10):
    """The legend's name for the colour of a track."""
    red, green, blue, alpha = pixel(track(page, name).locator("canvas"), share, down)
    script = (
        "spans => spans.map(span => [getComputedStyle(span).backgroundColor, span.parentNode.textContent])"
    )
    legend = dict(page.locator("#timeline [data-kind]").evaluate_all(script))
    return legend[f"rgb({red}, {green}, {blue})"].strip() if alpha else None
