"""Attaches to programs, and looks things up by the comments that mark their lines."""

import json
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "run"))
from profiles import build, stacks, total, warnings  # noqa: F401


def attach(sh, pid, seconds=None, *flags):
    """The text report and the JSON one."""
    done = sh.check(
        "tare", "attach", pid, "-o", "out.tare", *(["--duration", seconds] if seconds else []), *flags
    )
    return done.stderr, sh.report("out.tare")


def begin(sh, pid, *flags, prefix=()):
    """Returns tare once it records."""
    words = [*prefix, "tare", "attach", str(pid), "-o", "out.tare", *flags]
    recorder = subprocess.Popen(
        words, cwd=sh.folder, stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    assert "recording process" in recorder.stderr.readline()
    until((sh.folder / "out.tare").exists)
    return recorder


def attach_to_the_end(sh, process, *flags, prefix=()):
    """For a program that waits for a line of input. Returns what it printed, and the JSON report."""
    with begin(sh, process.pid, *flags, prefix=prefix) as recorder:
        printed = process.communicate("go\n", timeout=120)[0]
        assert recorder.wait(60) == 0
    return printed, sh.report("out.tare")


def dump(sh, pid, *flags, prefix=()):
    return json.loads(sh.check(*prefix, "tare", "dump", pid, "--format", "json", *flags).stdout)


def forbidding(sh, *calls):
    """Runs the words after it with these system calls refused, as a container's filter would."""
    source = """
        #include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        #define REFUSE(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), \\
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        int main(int count, char **words) {
            struct sock_filter rules[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), CALLS BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
            struct sock_fprog filter = {sizeof rules / sizeof *rules, rules};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
            return count > 1 && execvp(words[1], words + 1);
        }
    """
    refusals = " ".join(f"REFUSE({call})" for call in calls)
    return [sh.folder / build(sh, source.replace("CALLS", refusals), "-static", name="forbid")]


def until(condition, seconds=60):
    end = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < end
        time.sleep(0.02)
    return result


def status(pid, field):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(line.split()[1] for line in lines if line.startswith(field))


def marked(sh, mark, name="s.py"):
    lines = (sh.folder / name).read_text().splitlines()
    [number] = [number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}")]
    return number


def own(sh, profile, mark, field):
    rows = (row for row in profile["lines"] if row["file"] == str(sh.folder / "s.py"))
    return sum(row[field] for row in rows if row["line"] == marked(sh, mark))


def found(profile, code):
    return [note for note in profile["findings"] if note["code"] == code]
