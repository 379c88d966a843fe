"""Runs every `sh` and `python` block of the README, the manual and the examples, in order."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import tare

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
# These build tare anew, or run this very suite.
NOT_HERE = ("scripts/", "benches/", "pip install", "cargo install", "python3 -m venv")


def script_of(page):
    parts = []
    for number, (language, text) in enumerate(
        re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    ):
        if language == "python":
            parts.append(f"printf %s {shlex.quote(text)} > block_{number}.py; python3 block_{number}.py")
        elif not text.startswith(NOT_HERE):
            parts.append(text)
    return "\n".join(parts)


@pytest.mark.parametrize("page", [*filter(script_of, PAGES)], ids=lambda page: str(page.relative_to(ROOT)))
def test_commands_work_as_written(sh, page):
    shutil.copytree(
        ROOT / "examples", sh.folder / "examples", ignore=shutil.ignore_patterns("target", ".tare")
    )
    for name in ("crates", "Cargo.toml"):
        (sh.folder / name).symlink_to(ROOT / name)
    folder = page.parent.relative_to(ROOT) if "examples" in page.parts else "."
    script = f"cd {folder}\n{script_of(page)}"
    isolated = sh.LOOPBACK_ONLY if "mpirun" in script else []
    path = f"{Path(sys.executable).parent}:{sh.environment()['PATH']}"
    # `tare check` starts pytest dozens of times, and the plugins that are installed here would triple that.
    quick = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"} if "tare check" in script else {}
    sh.check(
        *isolated,
        "bash",
        "-e",
        "-c",
        script,
        env={"TARE_SMALL": "1", "BUDGET": "1", "PATH": path, **quick},
        timeout=400,
    )


def test_links_lead_somewhere():
    pages = [*PAGES, ROOT / "CONTRIBUTING.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize(
    "words", [["run"], ["attach"], ["dump"], ["top"], ["compare"], ["bench"], ["report"], ["diff"], []]
)
def test_help_has_examples(sh, words):
    assert "Examples:" in sh.check("tare", *words, "--help").stdout


def test_version_and_completions(sh):
    assert sh.check("tare", "--version").stdout == f"tare {tare.__version__}\n"
    ask = 'COMP_WORDS=(tare run --mem); COMP_CWORD=2; _tare tare --mem run; echo "${COMPREPLY[@]}"'
    script = sh.check("tare", "completions", "bash").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True) == "--memory\n"
