"""Secrets are in no file and in no message, and the rest of the text stays."""

import base64
import contextlib
import gzip
import json
import re
import subprocess
import sys
import zlib

import tare

FORMATS = ("text", "markdown", "json", "html")
EXPORTS = ("folded", "speedscope", "firefox", "pstats", "pprof", "tare")


def secrets_in(data):
    """Those of the tests start with HU_SH, which no base64 spells by chance. Packed data counts too."""
    found = data = data.encode() if isinstance(data, str) else data
    for packed in [data, *map(base64.b64decode, re.findall(rb"(?:[A-Za-z0-9+/]{4}){25,}", data))]:
        for bits in (47, -15):
            with contextlib.suppress(zlib.error):
                found += zlib.decompressobj(bits).decompress(packed)
    return set(re.findall(rb"HU_SH\w*", found))


def assert_no_secrets(sh, name, formats):
    for kind in formats:
        sh.check("tare", "report", name, "--format", kind, "-o", "shown")
        assert not secrets_in((sh.folder / "shown").read_bytes()), kind
        (sh.folder / "shown").unlink()


def test_a_profile(sh):
    source = f"""
        import subprocess, sys, threading
        def connect(*words, **keywords): return sum(range(5_000_000))
        connect("{"x" * 160}", "postgres://app:HU_SHcut{"1" * 300}@db.example.org/shop")
        connect(
            "--password",
            "HU_SHlisted", port=7, token="HU_SHkeyword")
        thread = threading.Thread(target=connect, name="redis://:HU_SHthread@cache:1")
        thread.start(); thread.join()
        child = "import os; sum(range(5_000_000)); print(os.environ['PGPASSWORD'])"
        subprocess.run(["sh", "-c", f'PGPASSWORD=HU_SH{{"child"}} {{sys.executable}} -c "{{child}}"'])
        print(sys.argv[2])
    """.replace('HU_SH{"child"}', "HU_SHchild")
    done, report = sh.profile(sys.executable, sh.write("s.py", source), "--api-key", "HU_SH word", "--rows=7")
    assert done.stdout == "HU_SHchild\nHU_SH word\n"
    assert not secrets_in(done.stderr) | secrets_in((sh.folder / "out.tare").read_bytes())
    assert all(text in json.dumps(report) for text in ("--rows=7", "port=7", "PGPASSWORD=***"))
    assert_no_secrets(sh, "out.tare", FORMATS + EXPORTS)


def test_old_and_foreign_files(sh):
    line = 'f(password="HU_SHline".encode(), n=1)'
    span = {"column": 11, "end_line": 1, "end_column": 31}
    sh.profile_python("sum(range(20_000_000))")
    saved = json.loads(gzip.decompress((sh.folder / "out.tare").read_bytes()))
    data = saved["data"]
    data["command"] += ["--token", "HU_SHword"]
    for site in data["sites"]:
        if (file := data["functions"][site["function"]]["file"]) in data["sources"]:
            site.update(line=1, span=span, expression=line[11:31])
            data["sources"][file] = {"1": line}
    (sh.folder / "old.tare").write_bytes(gzip.compress(json.dumps(saved).encode()))
    assert_no_secrets(sh, "old.tare", FORMATS + EXPORTS)
    assert '"***".encode()' in sh.check("tare", "report", "old.tare").stdout
    assert not secrets_in(sh.check("tare", "diff", "out.tare", "old.tare", "--format", "html").stdout)

    sh.write("other.folded", "python app.py --password HU_SHframe;main;work 10\n")
    assert_no_secrets(sh, "other.folded", FORMATS + EXPORTS)


def test_a_dump(sh):
    source = """
        import sys
        def wait(password): print(flush=True); sys.stdin.read()
        wait(password="HU_SHline")
    """
    command = [sys.executable, sh.write("s.py", source), "--token=HU_SHword"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as program:
        program.stdout.readline()
        dumps = [sh.check("tare", "dump", program.pid, "--format", kind).stdout for kind in ("text", "json")]
    assert "--token=***" in dumps[0] and not any(map(secrets_in, dumps)), dumps


def test_variants_that_differ_only_in_a_secret(sh):
    variants = [f"sh -c 'echo $1 >> seen' --token HU_SH{side}" for side in "ab"]
    sweep = ("-L", "p", "HU_SHp", "--setup", "true --password {p}", "-n", "first {p}")
    done = sh.check("tare", "compare", *variants, *sweep, "-r", 2, "-o", "c.tare", "--export-csv", "c.csv")
    assert set((sh.folder / "seen").read_text().split()) == {"HU_SHa", "HU_SHb"}
    files = [(sh.folder / name).read_bytes() for name in ("c.tare", "c.csv")]
    assert not any(map(secrets_in, [done.stdout, done.stderr, *files]))
    assert "--token ***" in done.stdout
    assert "same_code" not in json.dumps(sh.report("c.tare"))
    assert_no_secrets(sh, "c.tare", FORMATS)


def test_messages(sh):
    long = "HU_SH" * 30
    sh.write("fail.sh", f"printf 'password=%s' {'HU_SH' * 2500} >&2; exit 1")
    for words in (
        ("compare", "true", "false --password HU_SHa"),
        ("compare", "true", "sh fail.sh"),
        ("compare", "true", "TOKEN=HU_SHa true"),
        ("compare", "true", "true", "--setup", "echo db://me:HU_SHa@host; exit 1"),
        ("compare", f"echo api_key={long}a", f"echo api_key={long}b"),
        ("dump", "db://me:HU_SHa@host"),
    ):
        done = sh.tare(*words)
        said = done.stdout + done.stderr
        assert done.returncode and "***" in said and not secrets_in(said), said


def test_results_in_python():
    sides = (lambda: {"password": "HU_SHa"}, lambda: {"password": "HU_SHb"})
    shown = str(tare.compare(*sides, names=["old token=HU_SHc", "new"], runs=2))
    assert "password" in shown and not secrets_in(shown)
