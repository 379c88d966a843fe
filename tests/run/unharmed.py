"""Runs a program alone and under tare, and compares the two."""

import pytest

COUNTING = ["--all", "--one-run"]
both_agents = pytest.mark.parametrize("flags", [[], COUNTING], ids=["sampling", "counting"])


def same_as_alone(sh, *command, flags=(), status=0, **options):
    """Returns the output and the JSON report."""
    alone = sh.call(*command, **options)
    assert alone.returncode == status, alone.stdout + alone.stderr
    done, seen = sh.profile(*command, flags=["-q", *flags], **options)
    assert (done.returncode, done.stdout, done.stderr) == (alone.returncode, alone.stdout, alone.stderr)
    return done.stdout, seen


def messages(profile, code):
    return " ".join(note["message"] for note in profile["warnings"] if note["code"] == code)


def counted(profile, function, field):
    return sum(row[field] or 0 for row in profile["sites"] if row["function"] == function)
