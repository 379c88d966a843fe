"""Nothing that a program does to its files hurts it or tare, or gives a sample another build's name."""

import pytest
from profiles import build, total, warnings
from recorded import Recorded
from unharmed import messages

PLUGIN = """
    const char table[SIZE] = {1};
    KEEP void WORK(void) { spend(0.1); NO_TAIL_CALL; }
    void work(void) { WORK(); NO_TAIL_CALL; }
    int main(void) { work(); }
"""


def builds(sh, *flags):
    for name, size in ("alpha", 400_000), ("omega", 10):
        build(sh, PLUGIN, f"-DWORK={name}", f"-DSIZE={size}", *flags, name=name)


@pytest.mark.parametrize("flags", [[], ["-no-pie"], ["-Wl,--build-id=none"]])
def test_a_binary_that_is_overwritten_keeps_its_own_names(sh, flags):
    builds(sh, *flags)
    done, seen = sh.profile(
        "sh", "-c", "cp alpha app; ./app; cp omega app; ./app; ./app; cp alpha app; ./app"
    )
    assert done.returncode == 0
    assert all(0 < total(seen, name) < 0.27 + sh.overshoot_s() for name in ("alpha", "omega"))


@pytest.mark.parametrize("change", ["cp omega app", "rm app; mkfifo app", ": > app"])
def test_a_binary_that_changes_before_tare_looks_has_no_names(sh, change):
    builds(sh)
    # A signal stops nothing until the thread that takes it has a core.
    stop = "kill -STOP $PPID; until read _ _ state _ < /proc/$PPID/stat && [ $state = T ]; do :; done"
    _, seen = sh.profile("sh", "-c", f"cp alpha app; {stop}; ./app; {change}; kill -CONT $PPID")
    assert total(seen, "omega") == total(seen, "alpha") == 0
    assert "app" in messages(seen, "binary_changed")


def test_a_library_is_let_go_and_told_from_the_next_under_its_name(sh):
    builds(sh, "-shared", "-fPIC", "-USIZE", "-DSIZE=10")
    source = """
        import _ctypes, ctypes, glob, os, shutil, time
        def is_held():
            links = map(os.path.realpath, glob.glob(f"/proc/{os.getppid()}/fd/*"))
            return "plugin.so" in open(f"/proc/{os.getppid()}/maps").read() + "".join(links)
        for name in "alpha", "omega":
            shutil.copy(name, "next.so")
            os.rename("next.so", "plugin.so")
            library = ctypes.CDLL("./plugin.so")
            for _ in range(3):
                library.work()
            _ctypes.dlclose(library._handle)
        os.unlink("plugin.so")
        print(all(is_held() and not time.sleep(0.01) for _ in range(200)))
    """
    done, seen = sh.profile_python(source)
    assert done.stdout == "False\n"
    assert 0.15 < total(seen, "alpha") < 0.45 and 0.15 < total(seen, "omega") < 0.45


def test_a_program_that_has_deleted_itself_is_named(sh):
    source = (
        "KEEP void late(void) { spend(0.2); NO_TAIL_CALL; } int main(int n, char **w) { unlink(*w); late(); }"
    )
    _, seen = sh.profile(build(sh, source))
    assert total(seen, "late") > 0.1 and "binary_changed" not in warnings(seen)


def test_lines_come_from_sections_too_large_to_read_whole(sh):
    padding = sh.write("padding.s", '.section .debug_str,"",@progbits\n.fill 9000001,1,65\n.byte 0\n')
    program = build(sh, PLUGIN, "-DWORK=alpha", "-DSIZE=1", padding, "-Wl,-z,noexecstack")
    sh.profile(program)
    assert Recorded(sh).seconds("cpu_ns", lambda frame: frame["name"] == "alpha" and frame["line"]) > 0.05
