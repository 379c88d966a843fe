"""A line is quoted only from the text that ran, and named as its writer knows it."""

import hashlib
import os
import re
import sys
import time
from collections import Counter

import pytest
from profiles import build, total, warnings
from recorded import Recorded, named

WORK = "from spend import spend\ndef work():\n    spend(0.10)\n"
# Otherwise it may read the file in time, and rightly quote it.
STOP_TARE = "import checkpoint, os, signal; checkpoint.stop_tare()"
RESUME_TARE = "os.kill(os.getppid(), signal.SIGCONT)"


def until_seen(function):
    """A line of Python that waits until a checkpoint has that function, whose code tare has then read."""
    return f"import checkpoint; checkpoint.wait_for({function!r})"


@pytest.fixture(autouse=True)
def checkpoint(sh):
    source = """
        import gzip, os, signal, time
        def stop_tare():
            os.kill(os.getppid(), signal.SIGSTOP)
            while open(f"/proc/{os.getppid()}/stat").read().split()[2] != "T": time.sleep(0.001)
        def wait_for(name):
            while not (os.path.exists("out.tare") and f'"{name}"' in gzip.open("out.tare", "rt").read()):
                time.sleep(0.05)
    """
    sh.write("checkpoint.py", source)


def texts(sh, function):
    """Its lines and their texts, but for any that a stray sample caught on the way to the call."""
    seen, samples = Recorded(sh), Counter()
    for row in seen.activities:
        places = {(at["line"], at["text"]) for at in seen.frames(row["stack"]) if at["name"] == function}
        samples.update(dict.fromkeys(places, row["cost"].get("samples", 0)))
    return {place for place, count in samples.items() if count > 1}


@pytest.mark.parametrize(
    ("later", "text"),
    [
        (WORK, "spend(0.10)"),
        pytest.param(WORK + "more = 1\n", "spend(0.10)", marks=pytest.mark.few_pythons("3.13")),
        (WORK.replace("0.10", "0.99"), None),
        pytest.param("\n" + WORK, None, marks=pytest.mark.few_pythons("3.13")),
    ],
    ids=["rewritten", "added to", "constant", "moved"],
)
def test_a_module_that_changes_after_its_import(sh, python, later, text):
    sh.write("job.py", WORK)
    # Not in the program, whose own lines the report may quote.
    (sh.folder / "later.txt").write_text(later)
    source = f"""
        {STOP_TARE}
        import job
        with open("job.py", "w") as file: file.write(open("later.txt").read())
        {RESUME_TARE}
        job.work()
        {until_seen("work")}
    """
    _, seen = sh.profile_python(source, python)
    assert texts(sh, "work") == {(3, text)}
    assert ("source_changed" in warnings(seen)) == (text is None)
    assert "(0.99" not in sh.check("tare", "report", "out.tare").stdout


def test_a_script_that_is_edited_between_its_runs(sh):
    sh.write("job.py", WORK + "work()\n" + until_seen("work"))
    sh.write("next.py", "\n" * 5 + WORK.replace("work", "rest").replace("0.10", "0.11") + "rest()")
    _, seen = sh.profile("sh", "-c", f"{sys.executable} job.py; cp next.py job.py; {sys.executable} job.py")
    assert (8, "spend(0.11)") in texts(sh, "rest") and (3, "spend(0.10)") in texts(sh, "work")
    assert "source_changed" not in warnings(seen)


def test_a_link_that_is_pointed_at_an_older_release(sh):
    sh.write("old/job.py", WORK.replace("spend(0.10)", "print(0.10)"))
    sh.write("new/job.py", WORK)
    (sh.folder / "current").symlink_to("new")
    source = f"""
        import os, sys, time
        sys.path.insert(0, os.path.abspath("current"))
        {STOP_TARE}
        import job
        time.sleep(0.05); os.symlink("old", "next"); os.rename("next", "current")
        {RESUME_TARE}
        job.work()
        {until_seen("work")}
    """
    sh.profile_python(source)
    assert texts(sh, "work") == {(3, None)}


def make_newer(path):
    os.utime(path, (time.time() + 5,) * 2)


def test_native_source_that_is_newer_than_its_binary(sh):
    program = build(sh, "int main(void) {\nspend(0.1);\n}")
    path = sh.folder / "program.c"
    path.write_text(path.read_text().replace("spend(0.1);", "spend(9.9);"))
    make_newer(path)
    _, seen = sh.profile(program)
    assert {text for _, text in texts(sh, "main")} == {None}
    assert seen["lines"][0]["line"] and "source_changed" in warnings(seen)


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_checksum_decides_whatever_the_times_say(sh, is_edited):
    source = "volatile long sink;\nint main(void) { for (long i = 0; i < 100000000; i++) sink += i; }\n"
    path = sh.write("app.c", source)
    # As Clang writes it.
    code = sh.check("cc", "-gdwarf-5", "-S", "-o-", "app.c").stdout
    code = re.sub(r'(\.file \d .*"app.c")', rf"\1 md5 0x{hashlib.md5(source.encode()).hexdigest()}", code)
    sh.check("cc", "-Wa,--gdwarf-5", sh.write("app.s", code), "-o", "app")
    path.write_text(source.replace("+=", "-=") if is_edited else source)
    make_newer(sh.folder / "app" if is_edited else path)
    _, seen = sh.profile("./app")
    assert (seen["lines"][0]["expression"] is None) == ("source_changed" in warnings(seen)) == is_edited


def test_a_program_that_is_rebuilt_during_the_run(sh):
    body = (
        "volatile long sink;\n"
        "{}void {name}(void) {{ for (long i = 0; i < 100000000; i++) sink += {step}; }}\n"
        "int main(void) {{ {name}(); }}\n"
    )
    sh.write("one.c", body.format("", name="first", step=1))
    sh.write("two.c", body.format("\n\n", name="second", step=2))
    sh.profile("sh", "-c", "for v in one two; do cp $v.c app.c; cc -g app.c -o app; ./app; done")
    assert [text[-6:] for line, text in texts(sh, "second") if line == 4] == ["= 2; }"]
    assert not any("second" in (text or "") for _, text in texts(sh, "first"))


@pytest.mark.parametrize("flags", [[], ["--memory", "--one-run"]])
def test_jinja_is_billed_to_the_templates_lines(sh, flags):
    padding = "{{ 1 + size }}\n" * 400
    sh.write("base.html", "<h1>Report</h1>\n{% block body %}{% endblock %}\n" + "<p>static</p>\n" * 50)
    page = f"""{{% extends "base.html" %}}
{{% macro row() %}}
{{{{ spend(0.1) }}}}
{{% endmacro %}}
{{% block body %}}
{padding}<b>{{{{ spend(0.2) }}}}</b>
{{{{ row() }}}}
{{% endblock %}}"""
    source = f"""
        import jinja2, spend
        open("page.html", "w").write({page!r})
        templates = jinja2.Environment(loader=jinja2.FileSystemLoader("."))
        templates.get_template("page.html").render(spend=spend.spend, size=1)
        {until_seen("root.<locals>.macro")}
    """
    _, report = sh.profile_python(source, flags=flags)
    seen = Recorded(sh)
    for line, text, seconds in (
        (3, "{{ spend(0.1) }}", 0.1),
        (406, "<b>{{ spend(0.2) }}</b>", 0.2),
        (2, "{% block body %}{% endblock %}", 0.3),
    ):
        assert seen.seconds(
            "cpu_ns", lambda at, place=(line, text): (at["line"], at["text"]) == place
        ) == sh.about(seconds, 0.05)
    assert "source_changed" not in warnings(report)


def test_code_that_is_compiled_under_another_texts_name_has_no_lines(sh):
    sh.write("page.tmpl", "static text\n" * 9)
    _, seen = sh.profile_python(
        f"import os\nexec(compile({WORK!r}, os.path.abspath('page.tmpl'), 'exec'))\nwork()"
    )
    assert texts(sh, "work") == {(None, None)} and "source_changed" not in warnings(seen)


def test_code_that_is_named_for_no_file_is_generated(sh):
    sh.profile_python(f"exec(compile({WORK!r}, 'page_html', 'exec'))\nwork()")
    assert Recorded(sh).homes(name="work", file="page_html") == {"generated"}


@pytest.mark.parametrize("flags", [[], ["-g0"]])
def test_overloads_have_their_parameters_and_other_functions_do_not(sh, flags):
    source = """
        struct Store {
            KEEP void put(int) { spend(0.1); NO_TAIL_CALL; }
            KEEP void put(double) { spend(0.2); NO_TAIL_CALL; }
            KEEP void get(int) { spend(0.05); NO_TAIL_CALL; }
        };
        int main(int count, char **) { Store it; it.put(count); it.put(1.0 * count); it.get(count); }
    """
    _, seen = sh.profile(build(sh, source, *flags, compiler="g++"))
    times = [total(seen, name) for name in ("Store::put(int)", "Store::put(double)", "Store::get")]
    assert times == [sh.about(0.1), sh.about(0.2), sh.about(0.05)]


def test_a_generated_kernel_without_a_frame_pointer_keeps_its_callers(sh):
    source = r"""
        #include <sys/mman.h>
        // push rbp; sub rsp, 32768; mov ebp, 3; mov ecx, 1 << 22
        // 1: dec ecx; jnz 1b; add rsp, 32768; pop rbp; ret
        static const char code[] = "\x55\x48\x81\xec\0\x80\0\0\xbd\x03\0\0\0\xb9\0\0\x40\0"
            "\xff\xc9\x75\xfc\x48\x81\xc4\0\x80\0\0\x5d\xc3";
        KEEP void convolve(void (*kernel)(void)) { FOR_CPU(0.2) kernel(); }
        KEEP void *work(void *kernel) { convolve(kernel); NO_TAIL_CALL; return 0; }
        int main(void) {
            pthread_t thread;
            void *page = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            pthread_create(&thread, 0, work, memcpy(page, code, sizeof code));
            pthread_join(thread, 0);
        }
    """
    sh.profile(build(sh, source))
    assert Recorded(sh).seconds("cpu_ns", named("convolve")) == sh.about(0.2)
    assert Recorded(sh).seconds("cpu_ns", named("[unknown code]")) > 0.15


def test_a_worker_that_c_forked_has_its_python_frames(sh, python):
    source = """
        import ctypes, os, time
        from spend import spend
        def handle(): spend(0.2); time.sleep(0.3)
        if not (pid := ctypes.PyDLL(None).fork()): handle(); os._exit(0)
        os.waitpid(pid, 0)
    """
    sh.profile_python(source, python)
    seen = Recorded(sh)
    assert seen.seconds("cpu_ns", named("handle")) == sh.about(0.2)
    assert seen.seconds("wait_ns", named("handle")) > 0.15
