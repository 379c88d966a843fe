"""Source text is found wherever the program keeps it, and a recording that is cut short says so."""

import os
import signal
import sys
import zipfile

import pytest
from profiles import build, printed
from recorded import Recorded

WORK = "from spend import spend\ndef work():\n    spend(0.1)\n"


def seconds_with(sh, text):
    return Recorded(sh).seconds("cpu_ns", lambda frame: frame["text"] == text)


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_in_a_zip_file(sh, compression):
    with zipfile.ZipFile(sh.folder / "app.pyz", "w", compression) as archive:
        archive.writestr("__main__.py", "from parts.job import work\nwork()")
        archive.writestr("parts/__init__.py", "")
        archive.writestr("parts/job.py", WORK)
    sh.profile(sys.executable, "app.pyz")
    assert seconds_with(sh, "spend(0.1)") > 0.07 and seconds_with(sh, "work()") > 0.07


def test_in_a_folder_whose_name_is_not_utf_8(sh):
    folder = os.fsdecode(b"caf\xe9\xf0\x9f")
    sh.profile(sys.executable, sh.write(f"{folder}/s.py", WORK + "work()"))
    assert seconds_with(sh, "spend(0.1)") > 0.07
    sh.profile(build(sh, "int main(void) {\nspend(0.1);\n}", name=f"{folder}/program"))
    assert seconds_with(sh, "spend(0.1);") > 0.07


@pytest.mark.parametrize("way", ["script", "-c"])
def test_in_joblibs_workers(sh, way):
    source = WORK + "import joblib\njoblib.Parallel(2)(joblib.delayed(work)() for _ in range(4))"
    sh.profile(sys.executable, *([sh.write("s.py", source)] if way == "script" else ["-c", source]))
    assert seconds_with(sh, "spend(0.1)") > 0.3
    assert Recorded(sh).homes("work", "/s.py" if way == "script" else "<string>") == {"program"}


@pytest.mark.parametrize("depth", [2_000, 40_000])
@pytest.mark.few_pythons
def test_a_deep_stack_keeps_its_native_frames_in_place(sh, python, depth):
    source = f"""
        import sys
        sys.setrecursionlimit(100_000)
        def down(depth):
            if depth: return down(depth - 1)
            for i in range(6_000_000): pass
        down({depth})
    """
    sh.profile_python(source, python)
    seen = Recorded(sh)
    stacks = ([frame["name"] for frame in seen.frames(row["stack"])] for row in seen.activities)
    deep = [stack for stack in stacks if "[truncated]" in stack]
    assert deep and not any("main" in name or name == "_start" for stack in deep for name in stack)


def outlived(report):
    return [note["message"] for note in report["warnings"] if note["code"] == "children_outlived"]


@pytest.mark.parametrize("flags", [[], ["-static"]])
def test_a_child_that_outlives_the_program_is_named(sh, flags):
    source = (
        'int main(void) { int pid = fork(); if (pid) printf("%d", pid); else close(1), close(2), sleep(20); }'
    )
    done, report = sh.profile(build(sh, source, *flags))
    os.kill(printed(done), signal.SIGKILL)
    [message] = outlived(report)
    assert f"program, pid {printed(done)}" in message


def test_a_daemon_in_a_session_of_its_own_is_named(sh):
    source = """
        import subprocess, time
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        print(subprocess.Popen(["sleep", "20"], start_new_session=True, **quiet).pid)
        time.sleep(0.3)
    """
    done, report = sh.profile_python(source)
    os.kill(printed(done), signal.SIGKILL)
    assert len(outlived(report)) == 1


def test_helpers_and_the_rest_of_a_pipeline_are_no_daemons(sh):
    source = """
        import multiprocessing
        if __name__ == "__main__":
            with multiprocessing.get_context("forkserver").Pool(2) as pool: pool.map(abs, range(9))
    """
    sh.check(
        "sh", "-c", f"tare run -o out.tare {sys.executable} {sh.write('s.py', source)} | (sleep 0.3; cat; :)"
    )
    assert not outlived(sh.report("out.tare"))
