"""A child's start does little, and tare still knows all of it, however late it looks."""

import re

from profiles import build, total, warnings
from recorded import Recorded


def while_tare_is_stopped(commands):
    # A signal stops nothing until the thread that takes it has a core.
    stop = "kill -STOP $PPID; until read _ _ state _ < /proc/$PPID/stat && [ $state = T ]; do :; done"
    return "sh", "-c", f"{stop}; {commands}; kill -CONT $PPID"


def test_children_that_are_gone_have_their_words_and_their_time(sh):
    _, seen = sh.profile(*while_tare_is_stopped('for n in 1 2 3 4 5; do /bin/true "" "a b" $n; done'))
    children = seen["processes"][1:]
    assert [child["command"] for child in children] == [f"/bin/true '' 'a b' {n}" for n in range(1, 6)]
    assert all(child["cpu_s"] > 0 for child in children)


def test_a_sampled_child_that_is_gone_has_its_functions(sh):
    program = build(sh, "KEEP void work(void) { spend(0.2); NO_TAIL_CALL; } int main(void) { work(); }")
    _, seen = sh.profile(*while_tare_is_stopped(program))
    assert total(seen, "work") > 0.1 and "binary_changed" not in warnings(seen)


def test_a_child_that_only_sleeps_is_seen_in_its_function(sh):
    program = build(sh, "KEEP void nap(void) { sleep(1); NO_TAIL_CALL; } int main(void) { nap(); }")
    sh.profile("sh", "-c", f"{program}; :")
    assert Recorded(sh).seconds("wait_ns", lambda frame: frame["name"] == "nap") > 0.1


def test_a_child_with_more_to_say_than_its_first_page_holds(sh):
    library = "KEEP void work(void) { spend(0.2); NO_TAIL_CALL; }"
    build(sh, library, "-shared", "-fPIC", name="libwork.so")
    program = build(sh, "void work(void); int main(void) { work(); }", "./libwork.so")
    for length in 1500, 3000:
        _, seen = sh.profile(*while_tare_is_stopped(f"{program} {'x' * length}"))
        assert total(seen, "work") > 0.1 and seen["lost_samples"] == 0
        assert seen["processes"][1]["command"].startswith(f"{program} xxx")


def test_the_agent_makes_no_memory_both_writable_and_executable(sh):
    for flags in [], ["--leaks"], ["--all", "--one-run"]:
        maps = sh.profile("cat", "/proc/self/maps", flags=flags)[0].stdout
        assert "libtare-agent" in maps and not re.search(r"^\S+ rwx", maps, re.MULTILINE)
