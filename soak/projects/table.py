"""The projects, and where each is made slower."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from soak.program import INSTALLED, Needs
from soak.projects.runners import Asv, Codspeed, Criterion, GoogleBenchmark, PytestBenchmark, Runner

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
            cd {home}/source; git init -qb main; git add --all --force ':!*.pyc'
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


# Each check compiles criterion twice, so the dependencies are left unoptimised.
CONVERT_CASE = """
    mkdir -p user/src; cd user; touch src/lib.rs
    printf '[workspace]\\n[package]\\nname = "user"\\nedition = "2021"\\n' > Cargo.toml
    cargo add -q convert_case@=0.10.0; cargo vendor -q --respect-source-config >/dev/null
    cp -a vendor/convert_case/. ../source; cd ../source; rm -f rust-toolchain* .cargo-checksum.json
    printf '\\n[workspace]\\n' >> Cargo.toml; echo /target > .gitignore; mkdir -p .cargo
    printf '[profile.bench]\\nlto = false\\npackage."*".opt-level = 0\\n' > .cargo/config.toml
"""
# The system's own package sources, asked for source packages without changing apt's settings.
SNAPPY = """
    mkdir -p lists/partial parts
    line='deb-src $(REPO_URI) $(RELEASE) main'
    apt-get indextargets --format "$line" 'Origin: Debian' | sort -u > sources.list
    apt="apt-get -qq -o Dir::Etc::SourceList=$PWD/sources.list -o Dir::Etc::SourceParts=$PWD/parts"
    apt="$apt -o Dir::State::Lists=$PWD/lists -o Dir::Cache=$PWD"
    $apt update; $apt source --download-only snappy
    tar -xf snappy_*.orig.tar.* -C source --strip-components 1 --no-same-owner; cd source
    sed 's/${[A-Z_01]*}/1/' snappy-stubs-public.h.in > snappy-stubs-public.h
"""
BUILD_SNAPPY = (
    "g++ -O2 -g -DNDEBUG -DHAVE_SYS_TIME_H -DHAVE_SYS_RESOURCE_H snappy.cc snappy-sinksource.cc "
    "snappy-stubs-internal.cc snappy-test.cc snappy_test_data.cc snappy_benchmark.cc "
    "-o bench -lbenchmark_main -lbenchmark"
)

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
    Project(
        "convert_case",
        CONVERT_CASE,
        Criterion("convert"),
        "convert::from-to",
        "src/converter.rs",
        "        let words = boundary::split(",
    ),
    Project(
        "snappy",
        SNAPPY,
        GoogleBenchmark("bench", BUILD_SNAPPY),
        "bench::BM_UValidateMedley",
        "snappy.cc",
        "  ByteArraySource reader(compressed, compressed_length);\n  SnappyDecompressionValidator",
        options=shlex.join(["--build", BUILD_SNAPPY, "--executable", "bench"]),
        debian="git build-essential libbenchmark-dev",
    ),
]
