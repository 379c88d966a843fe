"""Attaching to subinterpreters, to the JIT, and to a Python that is loaded later."""

from pathlib import Path

from attaching import attach_to_the_end, build, own, total, warnings
from pytest import approx


def test_subinterpreters_and_the_jit(sh, start, interpreter):
    script = """
        import time
        from concurrent import futures
        from spend import spend
        def pooled(seconds):
            spend(seconds)
            time.sleep(seconds)  # nap
        if __name__ == "__main__":
            print("ready"); input()
            with futures.InterpreterPoolExecutor(1) as pool: pool.submit(pooled, 0.8).result()
            for i in range(5_000_000): i & 3
    """
    process = start("env", "PYTHON_JIT=1", interpreter("3.14"), sh.write("s.py", script))
    _, seen = attach_to_the_end(sh, process)
    assert total(seen, "pooled") == approx(0.8, abs=0.2)
    assert own(sh, seen, "nap", "wait_s") == approx(0.8, abs=0.2)
    assert "jit_lines" in warnings(seen)


def test_a_python_that_is_loaded_long_after_the_attach(sh, start, interpreter):
    host = """
        #include <dlfcn.h>
        int main(int count, char **words) {
            puts("ready"), fflush(stdout), getchar(), usleep(2500000);
            void *library = dlopen(words[1], RTLD_NOW | RTLD_GLOBAL);
            return ((int (*)(int, char **))dlsym(library, "Py_BytesMain"))(count - 1, words + 1);
        }
    """
    home = Path(interpreter("3.13")).parents[1]
    script = sh.write("s.py", "from spend import spend\ndef work(): spend(2)\nwork()")
    process = start("env", f"PYTHONHOME={home}", build(sh, host), home / "lib/libpython3.13.so", script)
    assert total(attach_to_the_end(sh, process)[1], "work") > 0.8
