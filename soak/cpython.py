"""CPython's own test suite: who ships it, its modules as programs, and the outcome of each case."""

import os
import re
import shlex
import subprocess
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

from soak.program import Mode, Needs, Program

NEEDS = Needs(debian="iproute2 libpython3.11-testsuite python3.11")

# No network but loopback, and no privilege: as root, the suite sets the clock and the host's name.
ISOLATED = [
    *("unshare", "--net", "--map-root-user", "sh", "-c"),
    *('ip link set lo up && exec unshare --map-user=65534 --map-group=65534 "$@"', "sh"),
]

# The modules nearest to what the agent touches. An interpreter runs those that it has.
NEAR = """
    test_signal test_threadsignals test_thread test_threading test_threading_local test_fork1 test_wait4
    test_eintr test_subprocess test_posix test_os test_pty test_resource test_faulthandler test_embed
    test_audit test_multiprocessing_fork.test_processes test_concurrent_futures.test_thread_pool test_sys
    test_monitoring test_sys_settrace test_sys_setprofile test_cprofile test_tracemalloc test_gc
    test_weakref test_finalization test_code test_frame test_generators test_coroutines test_exceptions
    test_ctypes test_mmap test_io test_fileio test_select test_poll test_epoll test_asyncio.test_subprocess
    test_asyncio.test_unix_events test_asyncio.test_tasks
""".split()  # noqa: SIM905

# A module that skips itself has no cases, and from 3.12 on leaves no file of them.
SKIPPED_WHOLE = re.compile(r"^(\S+) skipped -- .*^== Tests result: ", re.MULTILINE | re.DOTALL)

# Differences that CPython itself forces, as globs of cases with the reason. docs/limits.md names each kind.
# These differ beside any tool that wraps the allocators.
FORCED_BY_WRAPPING = {
    "test.test_sys.*.test_debugmallocstats": "prints nothing of pymalloc",
    "test.test_cmd_line.*.test_pythonmalloc": "a wrapped allocator has no name",
    "test.test_cmd_line.*.test_xdev": "the same",
}
# These differ beside a monitor of PY_START and CALL that does nothing.
FORCED_BY_MONITORING = {
    "test.test_monitoring.*": "asserts that no monitor is active",
    "test.test_profile.ProfileTest.*": "setprofile sees its own return",
    "test.test_sys_setprofile.TestEdgeCases.test_method_with_c_function": "the same",
    "test.test_tracemalloc.*.test_get_traced_memory": "a monitor's offset is a new int",
    "test.test_capi.test_mem.*.test_set_nomemory": "the same, while all allocations fail",
    "test.test_dis.*_specialize": "instructions are instrumented",
    "test.test_dis.*.test_loop_quicken": "the same",
    "test.test_dis.*.test_super_instructions": "the same",
    "test.test_opcache.TestCallCache.test_assign_init_code": "the same",
    "test.test_type_cache.*.test_class_call_specialization_user_type": "the same",
    "test.test_pdb.test_*": "a running function loses its opcode events when a tracer joins a monitor",
    "test.test_doctest.*.test_pdb_set_trace*": "the same",
}
# 3.11 has no monitors. This differs there beside a frame evaluator that only calls the default one.
FORCED_BY_EVALUATING = {"test.test_dis.*.test_loop_quicken": "calls are not specialised"}


def interpreters() -> list[str]:
    """The oldest and the newest supported interpreter that have the suite. conda-forge's have none."""
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv")
    ask = "import sys, _testcapi, test.test_signal; print(sys.version_info.minor)"
    found: dict[int, str] = {}
    debian, built = Path("/usr/bin").glob("python3.1[1-5]"), pyenv.glob("versions/3.1[1-5]*/bin/python")
    for python in [*map(str, debian), *map(str, built)]:
        done = subprocess.run([python, "-c", ask], capture_output=True)
        if done.returncode == 0:
            found.setdefault(int(done.stdout), python)
    if not found:
        raise SystemExit("No interpreter here has CPython's test suite: name one with --suite-python.")
    return [found[minor] for minor in sorted({min(found), max(found)})]


def modules(python: str, wanted: list[str]) -> list[Program]:
    """Each module is a program of its own, so that a crash hides no other."""
    name = subprocess.check_output([python, "-c", "import sys; print('cpython-3.%d' % sys.version_info[1])"])
    listed = subprocess.check_output([python, "-m", "test", "--list-tests"], text=True).split()
    globs = [glob for word in wanted for glob in {"all": ["*"], "near": NEAR}.get(word, [word])]
    # VSOCK ignores network namespaces. On a kernel without UDP-Lite, those cases crash the suite's runner.
    ignored = "--ignore '*VSOCK*' --ignore '*UDPLITE*'"
    command = f"{shlex.quote(python)} -m test -v {ignored} --junit-xml ../cases.xml"
    return [
        Program(f"{name.decode().strip()}/{module}", f"{command} {module}", repeats=1, timeout_s=900)
        for module in listed
        if any(fnmatchcase(module.removeprefix("test."), glob) for glob in globs)
    ]


def outcomes(folder: Path) -> dict[str, str] | None:
    """What became of each case, or None if the interpreter did not live to tell."""
    try:
        cases = ElementTree.parse(folder / "cases.xml").iter("testcase")
    except (OSError, ElementTree.ParseError):
        printed = (folder / "stdout").read_text(errors="replace")
        skipped = SKIPPED_WHOLE.search(printed)
        return {skipped[1]: "skipped"} if skipped else None
    seen: dict[str, set[str]] = {}
    # A case whose subtests fail leaves an entry without a name, and shows as absent.
    for case in (case for case in cases if case.get("name")):
        tags = {child.tag for child in case} & {"failure", "error", "skipped"}
        seen.setdefault(case.get("name", ""), set()).update(tags)
    return {name: "+".join(sorted(tags)) or "passed" for name, tags in seen.items()}


def forced(module: Program, mode: Mode) -> list[str]:
    by_calls = FORCED_BY_EVALUATING if module.name.startswith("cpython-3.11/") else FORCED_BY_MONITORING
    return [*(FORCED_BY_WRAPPING if mode.flags else ()), *(by_calls if "--all" in mode.flags else ())]


def differences(seen: dict[str, str], plain_runs: list[dict[str, str]], excused: list[str]) -> list[str]:
    """The cases that came out as in no plain run."""
    return [
        f"{name}: {seen.get(name, 'absent')}, not {plain_runs[0].get(name, 'absent')}"
        for name in sorted(seen.keys() | plain_runs[0].keys())
        if all(plain.get(name) != seen.get(name) for plain in plain_runs)
        and not any(fnmatchcase(name, glob) for glob in excused)
    ]
