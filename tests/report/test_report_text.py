"""How the text and Markdown reports read."""

import gzip
import html
import json
import re

import pytest
from made_profile import Made, busy_program, native, pack, py
from markdown_it import MarkdownIt

ODD_NAMES = [
    "<lambda>",
    "</script>",
    "a;b",
    "a|b",
    "=1+1",
    "*x* `y` [z](w)",
    "__init__",
    "größe",
    "a\\|&amp;",
]


def test_everything_fits_one_screen(sh):
    text = busy_program().text(sh, env={"COLUMNS": ""})
    assert len(text.splitlines()) <= 32
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text
    words = " ".join(text.split())
    assert words.startswith("python s.py 2.70 s wall 2.40 s CPU 300 ms waiting peak 212 MiB resident")
    assert "600 samples, none lost; profiling cost about 0.9%" in words
    assert "73% ±4 1.76 s 160,000 11.0 µs mux.py:447 self.rng.choice(...) → RandomState.choice" in words
    assert "maps.py:29 np.array(...) in batch copies ≥ 10.0 MiB" in words
    assert "300 ms s.py:4 file.read(size)" in words
    assert "190 MiB anonymous, 22.0 MiB of mapped files" in words
    assert "40 40.0 MiB 0 0 B 3 file /data/train.bin" in words
    assert words.count("unattributed") == 2


@pytest.mark.parametrize(
    ("wall_s", "queued_s", "overhead", "is_said"),
    [(1.1, 0.1, 0.07, True), (2, 0.1, 0.07, False), (1.1, 0, 0.07, False), (1.1, 0.1, 0.01, False)],
)
def test_on_full_cores_the_cost_is_given_by_the_clock_too(sh, wall_s, queued_s, overhead, is_said):
    made = Made(wall_s=wall_s, overhead=overhead).add(py("work", 2, "x + 1"), cpu=2)
    sh.check("tare", "report", made.save(sh), "--format", "tare", "-o", "new.tare")
    saved = json.loads(gzip.decompress((sh.folder / "new.tare").read_bytes()))
    saved["data"]["recorder_cpu_s"] = overhead / 0.7
    saved["data"]["measured"].append("queued_ns")
    saved["data"]["activities"].append({"track": 0, "cost": {"queued_ns": round(queued_s * 1e9)}})
    (sh.folder / "new.tare").write_bytes(pack(saved))
    words = " ".join(sh.check("tare", "report", "new.tare").stdout.split())
    assert f"profiling cost about {overhead:.0%}" in words.replace(".0%", "%")
    # tare's 0.1 s are 10% of the program's own second, and only 5% of its CPU time.
    assert ["by the clock" in words, "or 12% by the clock" in words] == [is_said, is_said]


def test_colour_follows_the_conventions(sh):
    made = busy_program()
    assert "\x1b[" in made.text(sh, env={"CLICOLOR_FORCE": "1", "NO_COLOR": ""})
    assert "\x1b" not in made.text(sh, env={"CLICOLOR_FORCE": "1", "NO_COLOR": "1"})


def test_library_internals_fold_into_the_users_line(sh):
    dumps = py("dumps", 200, "encode(obj)", file="/lib/json/__init__.py", origin="runtime")
    text = Made().add(py("save", 7, "json.dumps(x)"), dumps, native("scan"), cpu=1).text(sh)
    assert "s.py:7  json.dumps(x) → dumps  in save" in text
    assert "encode" not in text
    assert "json/__init__.py:200  encode(obj) → scan" in Made().add(dumps, native("scan"), cpu=1).text(sh)
    assert "libm.so  inner" in Made().add(native("outer"), native("inner"), cpu=1).text(sh)


def test_the_users_native_lines_show_under_python(sh):
    kernel = native("kernel", file="/app/ext.c", origin="user", line=31)
    text = Made().add(py("run", 2, "ext.go()"), native("go", origin="user"), kernel, cpu=1).text(sh)
    assert text.index("s.py:2  ext.go() → go") < text.index("ext.c:31  kernel")


def test_an_idle_pool_is_not_shown_as_waiting(sh):
    made = (
        Made(threads=2, wall_s=1).add(py("run", 2, "x + 1"), cpu=1).add(native("blas_idle"), wait=1, thread=1)
    )
    assert "0 s waiting" in made.text(sh)


def test_a_packages_idle_thread_is_not_shown_but_the_programs_is(sh):
    made = Made(threads=3, wall_s=1).add(py("run", 2, "x + 1"), cpu=1)
    made.add(py("saver", 9, "flag.wait()", file="/env/site-packages/history.py"), wait=1, thread=1)
    text = made.add(py("sleeper", 4, "time.sleep(1)"), wait=1, thread=2).text(sh)
    assert ("time.sleep(1)" in text, "flag.wait()" in text) == (True, False)


def test_a_bad_end_is_stated(sh):
    text = " ".join(Made(exit_code=-9, partial=True, lost_samples=3).text(sh).split())
    assert "3 lost" in text and "ended by signal 9" in text and "partial" in text


@pytest.mark.parametrize("columns", [40, 80, 120])
def test_odd_names_reach_no_terminal(sh, columns):
    name = "\x1b[2J\x07\n\u202e" + "日本語" * 140
    made = Made(command=[name], counted=["memory", "io"], files=[{"path": name, "io": {"reads": 1}}])
    made.region(name, 1, made.region(name + "!", 2), calls=10**9)
    made.add(py(name, 1, name, file=name, calls=10**6), native(name), cpu=1, wait=3, copied_bytes=10**10)
    text = made.text(sh, env={"COLUMNS": str(columns)})
    assert r"\x1b[2J" in text
    assert not re.search("[\x00-\x09\x0b-\x1f\u202e]", text)
    if columns >= 80:
        assert max(len(line) + len(re.findall("[日本語]", line)) for line in text.splitlines()) <= columns


def test_markdown_shows_odd_names_as_they_are(sh):
    made = Made()
    for name in ODD_NAMES:
        made.add(native(name, file=None, origin="user"), cpu=1)
    page = MarkdownIt("commonmark").enable("table").render(made.text(sh, "--format", "markdown"))
    rows = [re.findall("<td[^>]*>(.*)</td>", row) for row in page.split("<tr>")[2:]]
    assert [html.unescape(cells[2]) for cells in rows] == ODD_NAMES
    assert not re.search("</script>|<em>|<strong>|<code>|<a ", page)


def test_a_crowded_machine_is_pointed_out(sh):
    for wall_s, expected in [(3, True), (2.1, False)]:
        text = Made(wall_s=wall_s).add(py("run", 2, "x + 1"), cpu=1, wait=1).text(sh)
        assert ("passed without a free core" in " ".join(text.split())) == expected


def test_a_bare_name_is_shown_in_its_line(sh):
    made = Made(sources={"/app/s.py": {"2": "    for _ in items:"}}).add(py("run", 2, "_"), cpu=1)
    assert "3.00 s  s.py:2  for _ in items:" in made.add(py("run", 2, "items"), cpu=2).text(sh)


def test_a_long_test_id_keeps_the_tests_name(sh):
    made = Made()
    made.region(f"tests/{'deep/' * 20}test_it.py::Suite::test_parse[{'x::' * 130}]", 1)
    assert "…::test_parse[x::" in made.text(sh)
