"""Small git repositories with benchmarks, and `tare check` on them."""

import json
import sys

# tare profiles each slower benchmark for up to a second. One whose lines no test reads skips its work then.
IS_TIMED = "('TARE_SESSION' not in __import__('os').environ)"
# Sleeping keeps the verdicts clear on any machine, loaded or not.
LIBRARY = f"""
    import time
    LIMIT = 3
    IS_TIMED = {IS_TIMED}
    def slow(n):
        if IS_TIMED: time.sleep({{sleep_s}})
        return n + 1
    def other(n):
        return n * 2
"""
# Every round starts pytest afresh.
QUICK_START = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
BEFORE, AFTER = LIBRARY.format(sleep_s=0.001), LIBRARY.format(sleep_s=0.02)


def commit(sh, files, subject="Change"):
    for name, source in files.items():
        sh.write(name, source)
    author = ("-c", "user.name=test", "-c", "user.email=test@example.org")
    for words in (
        ("init", "-qb", "main"),
        ("add", "-A"),
        (*author, "commit", "-qm", subject, "--allow-empty"),
    ):
        sh.check("git", *words)
    return sh.check("git", "rev-parse", "HEAD").stdout.strip()


def edit(sh, files):
    for name, source in files.items():
        sh.write(name, source)


def run(sh, verb, *words, env=QUICK_START):
    budget = () if "--budget" in words else ("--budget", 0.3)
    return sh.tare(verb, "--python", sys.executable, *budget, *words, timeout=900, env=env)


def check(sh, *words, code=0, **options):
    """The benchmarks by name."""
    done = run(sh, "check", "--format", "json", *words, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return {row["name"]: row for row in json.loads(done.stdout)["benchmarks"]}


def statuses(rows):
    return {name.rpartition("::")[2]: row["status"] for name, row in rows.items()}
