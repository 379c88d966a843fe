"""The projects, and where each is made slower."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from soak.program import INSTALLED, Needs
from soak.projects.runners import Asv, Codspeed, PytestBenchmark, Runner

PYTHON = Needs(conda="python=3.12")


@dataclass(frozen=True)
class Project:
    name: str
    # Shell commands that unpack its source distribution into `source`, and make it ready to run.
    fetch: str
    runner: Runner
    # The benchmark that is timed, the file in which it is made slower, and the start of that function's body.
    timed: str
    file: str
    statement: str
    # For `tare check`.
    options: str = ""
    debian: str = "git"

    @property
    def folder(self) -> Path:
        return INSTALLED / "projects" / self.name / "source"

    @property
    def needs(self) -> Needs:
        home = shlex.quote(str(self.folder.parent))
        script = f"""
            rm -rf {home}; mkdir -p {home}/source; cd {home}
            {self.fetch}
            cd {home}/source; git init -qb main; git add --all --force ':!*.pyc' ':!target/' ':!build/'
            git -c user.name=soak -c user.email=soak@example.org commit -qm Release
        """
        return Needs(debian=self.debian, conda=PYTHON.conda, build=script)


def from_pypi(release: str, packages: str, variables: str = "") -> str:
    """It is installed in place, as its developers have it."""
    pip, name = f"{variables} venv/bin/pip -q", release.partition("=")[0]
    return f"""
        {shlex.quote(str(PYTHON.prefix))}/bin/python -m venv venv
        {pip} download --no-deps --no-binary {name} {release}
        tar -xf *.tar.gz -C source --strip-components 1 --no-same-owner
        {pip} install --no-compile -e source {packages}
    """


PROJECTS = [
    Project(
        "graphql-core",
        from_pypi("graphql-core==3.2.15", "pytest-benchmark pytest-asyncio pytest-describe pytest-timeout"),
        PytestBenchmark("tests/benchmarks --benchmark-enable"),
        "tests/benchmarks/test_parser.py::test_parse_kitchen_sink",
        "src/graphql/language/parser.py",
        "    parser = Parser(",
    ),
    Project(
        "cattrs",
        from_pypi("cattrs==26.2.1", "pytest-benchmark hypothesis msgspec orjson"),
        PytestBenchmark("bench"),
        "bench/test_attrs_collections.py::test_unstructure_attrs_lists[UnstructureStrategy.AS_DICT-BaseConverter]",
        "src/cattrs/converters.py",
        "        return self._unstructure_func.dispatch(",
    ),
    Project(
        "attrs",
        from_pypi("attrs==26.1.0", "pytest-codspeed hypothesis"),
        Codspeed("bench"),
        "bench/test_benchmarks.py::test_create_simple_class",
        "src/attr/_next_gen.py",
        "        had_on_setattr = ",
    ),
    Project(
        "yarl",
        from_pypi(
            "yarl==1.25.1", "pytest-codspeed pytest-cov pytest-xdist covdefaults", "YARL_NO_EXTENSIONS=1"
        ),
        Codspeed("-n0 --no-cov --ignore=tests/test_quoting.py --ignore=tests/test_query_to_pairs.py"),
        "tests/test_quoting_benchmarks.py::test_quote_long_path",
        "yarl/_quoting_py.py",
        "        if val is None:",
    ),
    Project(
        "lmfit",
        from_pypi("lmfit==1.3.4", "asv emcee"),
        Asv("asv_benchmarking/benchmarks"),
        "benchmarks.MinimizeSuite.time_minimize_withnan",
        "lmfit/minimizer.py",
        "    fitter = Minimizer(fcn, params",
    ),
    Project(
        "control",
        from_pypi("control==0.10.2", "asv"),
        Asv("benchmarks"),
        "flatsys_bench.time_point_to_point_with_cost('poly', 8)",
        "control/flatsys/flatsys.py",
        "    # Process parameter and keyword arguments",
    ),
]
