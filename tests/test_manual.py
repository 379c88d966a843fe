"""Runs every `sh` and `python` block of the README, the manual and the examples, in order.

Each command must succeed, unless its line ends in a comment such as `# exits with 1`.
"""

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


def with_exit_codes(block):
    def checked(line):
        command, codes = line[1], line[2].replace(" or ", "|")
        return f"code=0; {command} || code=$?; [[ $code =~ ^({codes})$ ]]"

    return re.sub(r"^(.*\S) +# exits with (\d+(?: or \d+)*)$", checked, block, flags=re.M)


def script_of(page):
    parts = []
    for number, (language, text) in enumerate(
        re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(), re.M | re.S)
    ):
        if language == "python":
            parts.append(f"printf %s {shlex.quote(text)} > block_{number}.py; python3 block_{number}.py")
        elif not text.startswith(NOT_HERE):
            parts.append(with_exit_codes(text))
    return "\n".join(parts)


def case(page):
    """The examples' pages are whole measurements, and each example has a shorter test of its own."""
    name = str(page.relative_to(ROOT))
    return pytest.param(page, id=name, marks=[pytest.mark.soak] * name.startswith("examples/"))


@pytest.mark.parametrize("page", [case(page) for page in PAGES if script_of(page)])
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


@pytest.mark.parametrize(("stated", "passing"), [("1", [1]), ("1 or 0", [0, 1])])
def test_only_the_stated_exit_codes_pass(stated, passing):
    def passes(code):
        script = with_exit_codes(f"(exit {code})  # exits with {stated}\ntrue\n")
        return subprocess.run(["bash", "-e", "-c", script]).returncode == 0

    assert [*filter(passes, [0, 1, 2, 10])] == passing


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def anchors_of(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_links_lead_somewhere():
    pages = [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):]+)\)", prose_of(page))]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize(
    "words",
    [
        ["run"],
        ["attach"],
        ["dump"],
        ["heap"],
        ["top"],
        ["scale"],
        ["compare"],
        ["bench"],
        ["report"],
        ["diff"],
        [],
    ],
)
def test_help_has_examples(sh, words):
    assert "Examples:" in sh.check("tare", *words, "--help").stdout


def test_version_and_completions(sh):
    assert sh.check("tare", "--version").stdout == f"tare {tare.__version__}\n"
    ask = 'COMP_WORDS=(tare run --mem); COMP_CWORD=2; _tare tare --mem run; echo "${COMPREPLY[@]}"'
    script = sh.check("tare", "completions", "bash").stdout + ask
    assert subprocess.check_output(["bash"], input=script, text=True) == "--memory\n"
