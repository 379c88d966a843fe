"""From outside too, frames are found, and have the names and the text of what runs."""

import os
import sys

import pytest
from attaching import attach, attach_to_the_end, build, dump, status, total, until, warnings

PLUGIN = "KEEP void WORK(void) { spend(0.05); NO_TAIL_CALL; }"


def frames(dumped):
    return {frame["function"]: frame for thread in dumped["threads"] for frame in thread["frames"]}


@pytest.mark.few_pythons
def test_a_worker_that_c_forked(sh, start, python):
    source = """
        import ctypes, os, threading, time
        def elsewhere(): time.sleep(60)
        threading.Thread(target=elsewhere).start()
        def handle():
            print(os.getpid())
            while True: sum(range(10_000))
        time.sleep(0.1)
        libc = ctypes.PyDLL(None)
        if not libc.fork():
            # It takes over the stack of the thread that the fork left behind.
            libc.pthread_create(ctypes.byref(ctypes.c_long()), None, libc.pause, None)
            handle()
    """
    worker = start(python, sh.write("s.py", source)).first_line
    assert {"handle", "elsewhere"} & set(frames(dump(sh, worker))) == {"handle"}
    _, seen = attach(sh, worker, 0.5)
    assert seen["lines"][0]["function"] == "handle"


def test_python_frames_that_cannot_be_found_are_warned_of(sh, start):
    source = """
        import ctypes, os
        if not ctypes.PyDLL(None).syscall(57):
            print(os.getpid())
            while True: sum(range(10_000))
        os.wait()
    """
    _, seen = attach(sh, start(sys.executable, sh.write("s.py", source)).first_line, 1)
    assert "python_unsupported" in warnings(seen)
    assert total(seen, "[Python frames not found]") > 0


def test_an_interpreter_with_a_page_mapped_twice(sh, start, python):
    source = """
        import ctypes, mmap, time
        code = ctypes.cast(ctypes.pythonapi.PyObject_Repr, ctypes.c_void_p).value
        for span, _, offset, _, _, *path in map(str.split, open("/proc/self/maps")):
            if int(span.split("-")[0], 16) <= code < int(span.split("-")[1], 16): break
        with open(path[0], "rb") as file:
            rights = mmap.PROT_READ | mmap.PROT_EXEC
            page = mmap.mmap(file.fileno(), 4096, mmap.MAP_PRIVATE, rights, offset=int(offset, 16) + 4096)
        def nap(): print("ready"); time.sleep(60)
        nap()
    """
    assert "nap" in frames(dump(sh, start(python, sh.write("s.py", source)).pid))


@pytest.mark.parametrize("later", ["100_000", "200_000"])
def test_source_that_was_written_since(sh, start, later):
    source = "import time\ndef nap(): print('ready'); time.sleep(100_000)\ntime.sleep(0.05); nap()\n"
    process = start(sys.executable, sh.write("s.py", source))
    until(lambda: status(process.pid, "State") == "S")
    sh.write("s.py", source.replace("100_000", later))
    dumped, is_same = dump(sh, process.pid), later == "100_000"
    assert frames(dumped)["nap"]["line"] == 2 and ("source_changed" in warnings(dumped)) != is_same
    assert (later in sh.check("tare", "dump", process.pid).stdout) == is_same


def test_a_plug_in_that_takes_anothers_place(sh, start):
    for name in "alpha", "omega":
        build(sh, PLUGIN, f"-DWORK={name}", "-shared", "-fPIC", name=name)
    source = """
        import _ctypes, ctypes, time
        print("ready"); input()
        for name, calls in ("alpha", 8), ("omega", 24):
            library = ctypes.CDLL(f"./{name}")
            for _ in range(calls): library[name]()
            time.sleep(0.3)
            _ctypes.dlclose(library._handle)
    """
    _, seen = attach_to_the_end(sh, start(sys.executable, sh.write("s.py", source)))
    assert [total(seen, "alpha"), total(seen, "omega")] == [sh.about(0.4, 0.2), sh.about(1.2, 0.2)]


def test_a_library_whose_file_was_replaced_is_read_from_memory(sh, start):
    for name in "alpha", "omega":
        build(sh, PLUGIN, f"-DWORK={name}", "-shared", "-fPIC", name=f"lib{name}.so")
    source = 'void alpha(void); int main(void) { puts("ready"); fflush(stdout); for (;;) alpha(); }'
    # Root could still open the file through /proc.
    plain = ["setpriv", "--bounding-set=-sys_admin,-checkpoint_restore"] * (os.geteuid() == 0)
    process = start(*plain, build(sh, source, "./libalpha.so"))
    (sh.folder / "libomega.so").rename(sh.folder / "libalpha.so")
    sh.check(*plain, "tare", "attach", process.pid, "--duration", 1, "-o", "out.tare")
    seen = sh.report("out.tare")
    assert total(seen, "alpha") > 0.8 * total(seen, "main") > 0
    assert warnings(seen) & {"binary_changed", "jit_unnamed"} == {"binary_changed"}


def test_a_job_that_a_shell_left_behind_is_followed(sh, start):
    sh.write("job.py", "from spend import spend\ndef job(): spend(0.5)\njob(); open('done', 'w').close()")
    source = f"""
        import os, time
        print("ready"); input()
        os.system("{sys.executable} job.py &")
        while not os.path.exists("done"): time.sleep(0.05)
    """
    _, seen = attach_to_the_end(sh, start(sys.executable, sh.write("s.py", source)))
    assert total(seen, "job") > 0.3


def test_a_neighbours_job_is_not_the_programs(sh, start):
    sh.write("job.py", "from spend import spend\ndef job(): spend(0.5)\njob(); open('done', 'w').close()")
    source = f"""
        import os, time
        if not os.fork():
            print(os.getpid())
            while not os.path.exists("done"): time.sleep(0.05)
            os._exit(0)
        while not os.path.exists("out.tare"): time.sleep(0.05)
        os.system("{sys.executable} job.py &")
        os.wait()
    """
    _, seen = attach(sh, start(sys.executable, sh.write("s.py", source)).first_line)
    assert total(seen, "job") == 0 and "not_sampled" in warnings(seen)
