"""An interrupted counting run ends tare as it would have ended the program."""

import signal

import pytest
from profiles import build, total, warnings


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("handler", ["SIG_DFL", "quit"])
def test_the_status_tells_of_it_and_the_times_are_kept(sh, number, handler):
    source = f"""
        #include <sys/stat.h>
        static void quit(int number) {{ _exit(0); }}
        int main(void) {{
            signal({number:d}, {handler});
            if (mkdir("ran", 0700)) kill(0, {number:d});
            spend(0.1);
        }}
    """
    done, seen = sh.profile(build(sh, source), flags=["--all"])
    assert done.returncode == -number
    assert seen["exit_code"] == 0 and total(seen, "spend") > 0 and "counts_missing" in warnings(seen)
