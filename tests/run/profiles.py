"""Looks things up in a profile's JSON report, and builds native programs."""

import json
import subprocess
from pathlib import Path

MIB = 1 << 20
ROOT = Path(__file__).parents[2]

C_PRELUDE = """
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
static __attribute__((unused)) double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}
// As in programs/spend.py, which says why the CPU clock is seldom read and overshoots are noted.
static __attribute__((unused)) double left_until(double end) {
    double left = end - now(CLOCK_THREAD_CPUTIME_ID);
    if (left < -0.005) {
        char line[32];
        int file = open("overshoots", O_WRONLY | O_CREAT | O_APPEND, 0600);
        if (write(file, line, snprintf(line, sizeof line, "%f\\n", -left)) > 0) close(file);
    }
    return left;
}
#define FOR_WALL(seconds) for (double due = now(CLOCK_MONOTONIC) + (seconds); now(CLOCK_MONOTONIC) < due;)
#define FOR_CPU(seconds) for (double end = now(CLOCK_THREAD_CPUTIME_ID) + (seconds), left; \\
    (left = left_until(end)) > 0;) FOR_WALL(left)
static __attribute__((noinline, unused)) void spend(double seconds) {
    volatile unsigned sink = 0;
    FOR_CPU(seconds) for (int i = 0; i < 20000; i++) sink = sink * 3 + 1;
}
#define KEEP __attribute__((noinline))
#define NO_TAIL_CALL __asm__ volatile("")
"""


def build(sh, source, *flags, compiler="cc", name="program"):
    suffix = ".cc" if "++" in compiler else ".c"
    path = sh.write(name + suffix, C_PRELUDE + source)
    sh.check(compiler, "-O2", "-g", "-pthread", path, "-o", name, *flags)
    return f"./{name}"


def total(profile, function, field="total_cpu_s"):
    return sum(row[field] or 0 for row in profile["functions"] if row["name"] == function)


def site(profile, function, text, by="total_cpu_s"):
    rows = [
        row for row in profile["sites"] if row["function"] == function and text in (row["expression"] or "")
    ]
    assert rows, f"no site {text!r} in {function}"
    return max(rows, key=lambda row: row[by] or 0)


def warnings(profile):
    return {note["code"] for note in profile["warnings"]}


def regions(profile):
    return {row["name"]: row for row in profile["regions"]}


def stacks(sh):
    """Each sampled stack's function names, outermost first, with its number of samples."""
    lines = sh.check("tare", "report", "out.tare", "--format", "folded").stdout.splitlines()
    parts = (line.rsplit(" ", 1) for line in lines)
    return [([frame.rsplit(" (", 1)[0] for frame in stack.split(";")], int(count)) for stack, count in parts]


def share_through(sh, *names):
    """Of the samples in the last of these functions, the share that has all of them, in this order."""

    def has_all(frames):
        remaining = iter(frames)
        return all(name in remaining for name in names)

    inside = [(frames, count) for frames, count in stacks(sh) if names[-1] in frames]
    return sum(count for frames, count in inside if has_all(frames)) / sum(count for _, count in inside)


def start(sh, *command, **options):
    """Starts `tare run`, and waits for the program's first line."""
    process = subprocess.Popen(
        ["tare", "run", "-o", "out.tare", *map(str, command)],
        cwd=sh.folder,
        env=sh.environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    )
    return process, process.stdout.readline().strip()


def printed(done):
    return json.loads(done.stdout)
