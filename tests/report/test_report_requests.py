"""Requests, statements and peers in reports, selections and diffs."""

import gzip
import json
import re

import pytest
from made_service import CUSTOMER, DATABASE, ORDERS, ORM, SEARCH, SERVER, SITE, Service, at, query, shop


def by_name(seen):
    return {row["name"]: row for row in seen["requests"]}


def text(sh, *words):
    return sh.check("tare", *words).stdout


def test_the_json_has_each_request_statement_and_peer(sh):
    seen = sh.report(shop().save(sh))
    lengths = dict.fromkeys(["p50_s", "p99_s", "max_s"], 0.1)
    times = {"total_s": 2, "cpu_s": 0.2, "wait_s": 1.8, "database_s": 1.2}
    place = {"file": "/app/views.py", "line": 31}
    assert seen["requests"][0] == {"name": ORDERS, "count": 20, "queries": 600, **times, **lengths, **place}
    assert seen["queries"] == [
        {"statement": CUSTOMER, "count": 600, "total_s": 1.2, "request": ORDERS, **place}
    ]
    assert seen["peers"] == [{"address": DATABASE, "wait_s": 1.2}]
    assert seen["regions"] == [] and [it["code"] for it in seen["findings"]] == [
        "repeated_query",
        "gil_contention",
    ]


def test_counts_that_were_not_measured_are_missing(sh):
    seen = sh.report(shop(is_counted=False).save(sh))
    order = seen["requests"][0]
    assert [order[key] for key in ("count", "queries", "p50_s", "p99_s", "max_s")] == [None] * 5
    assert (order["total_s"], seen["queries"][0]["count"]) == (2, None)
    assert re.search(rf"80% +2.00 s +10% +60% +30% +{ORDERS}", text(sh, "report", "made.tare"))


def test_the_first_screen_names_the_endpoint_the_statement_and_the_line(sh):
    shown = text(sh, "report", shop().save(sh))
    _, requests, statements, peers, *_ = shown.split("\n\n")
    assert re.search(rf"20 +100 ms +100 ms +10% +60% +30% +{ORDERS}\s+views.py:31", requests)
    assert re.search(
        r'1.20 s +600 +SELECT … FROM "customer" WHERE "customer"."id" = \?\s+views.py:31', statements
    )
    assert DATABASE in peers and "request=" not in shown and max(map(len, shown.splitlines())) <= 80
    assert "--at views.py:31" in shown


def test_only_the_view_of_requests_has_them_all(sh):
    service = Service()
    for number in range(30):
        service.serve(f"GET /page{number}", query(50 + number, 1, f"select {number}"))
    usual, full = (text(sh, "report", service.save(sh), *flags) for flags in ([], ["--view", "requests"]))
    assert "25 other names" in usual and "27 other statements" in usual and len(usual.splitlines()) < 32
    assert len(set(re.findall(r"/page\d+", full))) == len(re.findall(r"select \d+", full)) == 30


def test_a_program_without_requests_gets_only_the_statements_that_matter(sh):
    for ms, is_shown in ((500, True), (5, False)):
        service = Service(is_counted=False)
        service.spend([at("job.py", 3)], 1000)
        service.spend([at("job.py", 4)], ms, "wait_ns", statement="select ?", peer=DATABASE)
        shown = text(sh, "report", service.save(sh))
        assert ("select ?" in shown, DATABASE in shown) == (is_shown, is_shown)
        assert sh.report("made.tare")["requests"] == []
    refusal = sh.tare("report", "made.tare", "--request", "GET /")
    assert refusal.returncode == 2 and "it has no requests" in refusal.stderr


def test_waiting_for_the_gil_or_the_loop_is_no_database_time(sh):
    frames, labels = [at("views.py", 31)], {"statement": "COMMIT"}
    steps = [(frames, 10, metric, labels) for metric in ("cpu_ns", "await_ns", "gil_wait_ns", "ready_ns")]
    seen = sh.report(Service().serve(ORDERS, *steps).save(sh))
    assert (seen["requests"][0]["database_s"], seen["requests"][0]["wait_s"]) == (0.02, 0.03)
    assert [(row["count"], row["total_s"]) for row in seen["queries"]] == [(None, 0.02)]


def test_a_wait_is_idle_only_outside_requests(sh):
    service = shop(turns=1)
    reading = [at(f"{SITE}/redis/connection.py", 5, "read")]
    service.spend(reading, 300, "wait_ns", track=1, request="GET /cache", peer="cache:6379")
    service.spend(reading, 5000, "wait_ns", track=1, peer="cache:6379")
    service.spend([at("feed.py", 2)], 5000, "unmoved_await_ns", track=2, peer="feed:80")
    service.spend([at("feed.py", 6)], 4000, "unmoved_await_ns", track=2, request="GET /poll", peer="poll:80")
    seen = sh.report(service.save(sh))
    assert (
        by_name(seen)["GET /cache"]["wait_s"] == 0.3
        and seen["threads"][0]["idle_s"] + seen["threads"][1]["idle_s"] == 5
    )
    assert {row["address"]: row["wait_s"] for row in seen["peers"]} == {
        "poll:80": 4,
        "cache:6379": 0.3,
        DATABASE: 0.06,
    }


def test_a_pools_work_and_the_wait_for_it_count_once(sh):
    service, solve = Service(is_counted=False), at(f"{SITE}/solver/pool.py", 4, "solve")
    service.serve(SEARCH, ([at("search.py", 8), solve], 400, "wait_ns", {"on": "futex"}))
    service.now = 0
    service.spend([solve], 400, track=1)
    [row] = sh.report(service.save(sh))["requests"]
    assert (row["total_s"], row["cpu_s"], row["wait_s"]) == (0.4, 0.4, 0)


@pytest.mark.parametrize("launcher", [[], [at("manage.py", 22, "main")]])
def test_an_installed_application_has_its_own_lines(sh, launcher):
    service, view = Service(), at(f"{SITE}/wiki/views.py", 77)
    frames = [*launcher, SERVER, at(f"{SITE}/django/views/generic/base.py", 3), view, ORM]
    service.spend(frames, 500, "wait_ns", request=ORDERS, statement=CUSTOMER)
    seen = sh.report(service.save(sh))
    assert {(row["file"], row["line"]) for row in seen["requests"] + seen["queries"]} == {view[:2]}
    assert "--at views.py:77" in text(sh, "report", "made.tare")
    assert "views.py:77" in text(sh, "report", "made.tare", "--at", "views.py:77")


def test_counts_survive_selecting_and_merging(sh):
    name = shop().save(sh)
    for words, counts in [
        (["--request", ORDERS], {ORDERS: (20, 600)}),
        (["--request", "*/search/*"], {SEARCH: (20, 0)}),
        (["--from", 0.5, "--to", 1.5], {ORDERS: (8, 240), SEARCH: (8, 0)}),
        (["--from", 0.5, "--request", ORDERS], {ORDERS: (16, 480)}),
        ([shop(turns=5).save(sh, "more.tare")], {ORDERS: (25, 750), SEARCH: (25, 0)}),
    ]:
        sh.check("tare", "report", name, *words, "-o", "part.tare")
        for seen in (sh.report(name, *words), sh.report("part.tare")):
            assert {key: (row["count"], row["queries"]) for key, row in by_name(seen).items()} == counts
            assert all(row["p99_s"] == {ORDERS: 0.1, SEARCH: 0.025}[row["name"]] for row in seen["requests"])
        (sh.folder / "part.tare").unlink()
    uncounted = shop(is_counted=False).save(sh, "sampled.tare")
    for words in (["--thread", "main"], ["--label", "statement=*"], [uncounted]):
        assert by_name(sh.report(name, *words))[ORDERS]["count"] is None


def test_an_exact_name_matches_whatever_it_holds(sh):
    service, names = Service(), ["GET /a/*", "GET /a/[x]", "GET /a/(?P<id>[0-9]+)", "GET /a/{b}", "[other]"]
    for name in names:
        service.serve(name, query(10, 1))
    for name in names:
        assert list(by_name(sh.report(service.save(sh), "--request", name))) == [name]
    refusal = sh.tare("report", "made.tare", "--request", "POST *")
    assert refusal.returncode == 2 and "GET /a/{b}" in refusal.stderr


def test_a_diff_is_per_request_served_or_else_by_share(sh):
    names = shop(turns=10).save(sh, "old.tare"), shop(turns=40, runs=5).save(sh, "new.tare")
    seen = json.loads(text(sh, "diff", *names, "--format", "json"))
    order, search = seen["requests"]
    assert (seen["requests_unit"], order["name"], order["line"]) == ("seconds_per_request", ORDERS, 31)
    assert [(order[side]["time"], order[side]["queries_per_request"]) for side in ("old", "new")] == [
        (0.1, 30),
        (0.05, 5),
    ]
    assert search["old"]["time"] == search["new"]["time"]
    assert (order["significant"], search["significant"]) == (True, False)
    shown = text(sh, "diff", *names, "--request", "GET /orders/*")
    assert shown.startswith("Time per request served") and "search" not in shown
    assert re.search(rf"-50.0 ms +100 ms +50.0 ms +30 → 5 +{ORDERS}  views.py:31", shown)
    shown = text(sh, "diff", shop(is_counted=False).save(sh), names[1])
    assert shown.startswith("Shares of the requests' time") and re.search(rf"-13% +80% +67% +{ORDERS}", shown)


def test_paths_and_sql_stay_text(sh):
    odd, service = "\x1b[2J<img src=x>|*;\n", Service()
    for _ in range(3):
        frames, ms, metric, labels = query(90, 9, f"select {odd}")
        service.serve(f"GET /{odd}", (frames, ms, metric, labels | {"peer": odd}), (frames, 9, "cpu_ns"))
    name = service.save(sh)
    for words in (["report", name], ["report", name, "--view", "requests"], ["diff", name, name]):
        plain, markdown, page = (text(sh, *words, "--format", it) for it in ("text", "markdown", "html"))
        assert "\x1b" not in plain + markdown + page and "<img" not in markdown + page
        assert r"\x1b[2J<img src=x>|*;\n" in plain and r"&lt;img src=x&gt;\|\*" in markdown
    assert sh.report(name)["queries"][0]["statement"] == f"select {odd}"
    assert len(text(sh, "report", name, "--format", "folded").splitlines()) == 1
    sh.check("tare", "report", name, "-o", "out.pprof")
    assert rb"GET /\x1b[2J" in gzip.decompress((sh.folder / "out.pprof").read_bytes())


def test_requests_are_no_regions_in_an_export(sh):
    threads = json.loads(text(sh, "report", shop().save(sh), "--format", "firefox"))["threads"]
    assert threads and not any(thread["markers"]["length"] for thread in threads)


def test_a_server_shows_its_first_statements_though_none_stands_out(sh):
    service = Service()
    service.serve("GET /", *(query(50 + number // 99, 1, f"select {number}") for number in range(100)))
    assert "select 99" in (shown := text(sh, "report", service.save(sh))) and "98 other statements" in shown


def test_time_queued_for_a_core_is_among_a_counted_requests_other_waits(sh):
    service = Service().serve(ORDERS, query(50, 1), ([], 150, "queued_ns"))
    assert re.search(r"200 ms +200 ms +0% +25% +75%", text(sh, "report", service.save(sh)))
