"""What the findings say of a service."""

import pytest
from made_profile import codes, message
from made_service import ORDERS, ORM, SITE, VIEW, Service, at, query, shop, with_slow_ones

ALCHEMY = at(f"{SITE}/sqlalchemy/orm/strategies.py", 9, "load")


def findings(sh, service):
    return sh.report(service.save(sh))["findings"]


def test_a_repeated_query_has_its_line_count_and_share(sh):
    [found] = [it for it in findings(sh, shop()) if it["code"] == "repeated_query"]
    assert (found["file"], found["line"]) == ("/app/views.py", 31)
    assert f"30 times in each {ORDERS}, 60% of its time." in found["message"]


@pytest.mark.parametrize(
    ("statement", "below", "cure"),
    [
        ("select ?", [ORM], "select_related"),
        ("INSERT INTO t VALUES (?)", [ORM], "bulk_create"),
        ("select ?", [ALCHEMY], "selectinload"),
        ("select ?", [], "a join"),
    ],
)
def test_the_cure_is_that_of_the_orm_on_the_stack(sh, statement, below, cure):
    service = Service().serve(ORDERS, ([VIEW], 10, "cpu_ns"), query(0, 30, statement, [VIEW, *below]))
    assert cure in message(findings(sh, service), "repeated_query")


@pytest.mark.parametrize(
    ("statement", "runs"), [("select ?", 1), ("BEGIN", 30), ("SAVEPOINT ?", 30), ("[other]", 30)]
)
def test_what_is_no_repeated_query(sh, statement, runs):
    service = Service()
    for _ in range(50):
        service.serve(ORDERS, query(10, runs, statement))
    assert findings(sh, service) == []


@pytest.mark.parametrize(
    ("extra", "cause", "line"),
    [
        (([at("views.py", 40)], 90, "cpu_ns"), "at views.py:40 step_40() in view.", 40),
        (query(90, 1, "select ?"), "at views.py:31 step_31() in view, which runs `select ?`.", 31),
        (
            ([VIEW, at(f"{SITE}/sqlalchemy/util/queue.py", 2, "Queue.get")], 90, "wait_ns"),
            "waiting for a pool at",
            31,
        ),
        (([VIEW], 90, "gil_wait_ns"), "waiting for the GIL.", None),
        (([VIEW], 90, "ready_ns"), "waiting for the event loop.", None),
        (([VIEW, at("", None, "[garbage collection]")], 90, "cpu_ns"), "in the garbage collector.", None),
    ],
)
def test_slow_requests_have_their_cause(sh, extra, cause, line):
    all_found = findings(sh, with_slow_ones(extra))
    [found] = [it for it in all_found if it["code"] == "slow_requests"]
    assert f"4 of 40 {ORDERS} average 100 ms, against a median of 10.0 ms" in found["message"]
    assert f"100% of the extra time {cause}" in found["message"] and found["line"] == line
    assert "slow_entries" not in codes(all_found)


def test_even_or_unexplained_lengths_give_no_finding(sh):
    for service in (with_slow_ones(), with_slow_ones(([VIEW], 90, "queued_ns"))):
        assert findings(sh, service) == []


def test_a_servers_gains_are_of_its_requests(sh):
    service, copying = Service(), at("/usr/lib/python3.12/copy.py", 5, "deepcopy")
    for _ in range(10):
        service.serve(ORDERS, ([VIEW, copying], 30, "cpu_ns"), query(70, 1))
        service.now += 100
    for function in service.tables["functions"]:
        function["home"] = "standard" if function["name"] == "deepcopy" else function["home"]
    found = findings(sh, service)
    assert codes(found) == {"deep_copies"}
    assert message(found, "deep_copies").endswith("could save 30% of the requests' time.")
