"""The releases, and what their fixes changed.

A case's names come from the difference between its two releases, never from a profile, and a case stays
when tare misses it. Each workload takes a second or two on the slow release. On the fixed one it is at least
1.5 times faster, or no longer grows.
"""

import shlex
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from soak.program import INSTALLED, Needs

WORKLOADS = Path(__file__).resolve().parent / "workloads"
# A virtual environment, with a folder for each release.
HOME = INSTALLED / "releases"
CONDA = Needs(conda="python=3.12")
CONDA_PYTHON = shlex.quote(str(CONDA.prefix / "bin/python"))
# It sees one release and nothing else, since some releases import more when they find more.
PYTHON = HOME / "bin/python"
PYINSTRUMENT = HOME / "pyinstrument/site-packages"


def installed_in(folder: Path, requirement: str) -> Needs:
    target = shlex.quote(str(folder))
    pip = f"{CONDA_PYTHON} -m pip install -q --root-user-action=ignore --no-warn-conflicts"
    return Needs(conda=CONDA.conda, build=f"rm -rf {target}; {pip} --target {target} {requirement}")


TOOLS = [
    Needs(conda=CONDA.conda, build=f"{CONDA_PYTHON} -m venv --without-pip {shlex.quote(str(HOME))}"),
    installed_in(PYINSTRUMENT, "pyinstrument"),
]


class Kind(StrEnum):
    QUADRATIC = "quadratic"
    REGEX = "regex"
    REPEATED = "repeated"
    COPY = "copy"
    IMPORT = "import"
    NATIVE = "native"
    LEAK = "leak"


# The finding that is true of every case of a kind.
CODES = {
    Kind.REGEX: "regex_time",
    Kind.COPY: "deep_copies",
    Kind.IMPORT: "slow_import",
    Kind.LEAK: "memory_growth",
}


@dataclass(frozen=True)
class Square:
    """The code of the slow release whose time grows with the square of the workload's argument."""

    largest: int
    function: str
    file: str
    first_line: int
    last_line: int

    @property
    def sizes(self) -> list[int]:
        return [self.largest // part for part in (8, 4, 2, 1)]


@dataclass(frozen=True)
class Case:
    name: str
    slow: str
    fixed: str
    kind: Kind
    # What the fix changed, with a class where the name alone is ambiguous. For an import: the module, and
    # what its changed lines ran. For a leak: the workload's call.
    changed: str
    # The direct callers of that on the workload's path. An extension's method is there by both its names.
    callers: str = ""
    # Whether the workload itself is such a caller, so that its source text counts.
    is_direct: bool = False
    # Findings that are true of it, besides that of its kind.
    also_true: str = ""
    square: Square | None = None
    # For a workload that starts itself: the argument of one start. pyinstrument follows no child.
    one_start: str = ""

    @property
    def names(self) -> list[str]:
        return [*self.changed.split(), *self.callers.split()]

    @property
    def true_codes(self) -> list[str]:
        return [*CODES.get(self.kind, "").split(), *self.also_true.split()]

    @property
    def workload(self) -> Path:
        return WORKLOADS / f"{self.name}.py"

    @property
    def folder(self) -> Path:
        """A library is known to tare by this name, and to pyinstrument by lying in the environment."""
        return HOME / self.name / "site-packages"

    @property
    def needs(self) -> Needs:
        return installed_in(self.folder, self.slow)


CASES = [
    Case(
        "idna_joiners",
        "idna==3.6",
        "3.7",
        Kind.QUADRATIC,
        "valid_contextj",
        "check_label",
        square=Square(2400, "valid_contextj", "idna/core.py", 149, 167),
    ),
    Case(
        "django_paragraph",
        "django==5.1.6",
        "5.1.7",
        Kind.QUADRATIC,
        "wrap _generator",
        "wordwrap",
        also_true="heavy_copies",
        square=Square(200_000, "_generator", "django/utils/text.py", 55, 65),
    ),
    Case(
        "tornado_cookies",
        "tornado==6.4.1",
        "6.4.2",
        Kind.QUADRATIC,
        "_unquote_cookie",
        "parse_cookie",
        also_true="regex_time",
        square=Square(3200, "_unquote_cookie", "tornado/httputil.py", 1092, 1111),
    ),
    Case(
        "httpx_lines",
        "httpx==0.23.3",
        "0.24.0",
        Kind.QUADRATIC,
        "LineDecoder.decode",
        "iter_lines",
        also_true="heavy_copies",
        square=Square(96_000, "LineDecoder.decode", "httpx/_decoders.py", 285, 308),
    ),
    Case(
        "marshmallow_errors",
        "marshmallow==3.26.1",
        "3.26.2",
        Kind.QUADRATIC,
        "merge_errors",
        "store_error",
        also_true="heavy_copies",
        square=Square(24_000, "merge_errors", "marshmallow/error_store.py", 48, 54),
    ),
    Case(
        "cachetools_eviction",
        "cachetools==6.1.0",
        "6.2.0",
        Kind.QUADRATIC,
        "RRCache.popitem",
        "__setitem__",
        also_true="heavy_copies",
        square=Square(36_000, "RRCache.popitem", "cachetools/__init__.py", 300, 300),
    ),
    Case(
        "werkzeug_upload",
        "werkzeug==3.0.0",
        "3.0.1",
        Kind.QUADRATIC,
        "_parse_data",
        "next_event",
        also_true="heavy_copies",
        square=Square(16, "_parse_data", "werkzeug/sansio/multipart.py", 246, 274),
    ),
    Case(
        "pyasn1_identifier",
        "pyasn1==0.6.1",
        "0.6.2",
        Kind.QUADRATIC,
        "ObjectIdentifierPayloadDecoder.valueDecoder",
        "SingleItemDecoder.__call__",
        square=Square(104_000, "valueDecoder", "pyasn1/codec/ber/decoder.py", 430, 437),
    ),
    Case("sqlparse_banner", "sqlparse==0.4.1", "0.4.2", Kind.REGEX, "_get_insert_token", "_process"),
    Case("markupsafe_previews", "markupsafe==2.1.3", "2.1.4", Kind.REGEX, "striptags", is_direct=True),
    Case(
        "configobj_brackets",
        "configobj==5.0.8",
        "5.0.9",
        Kind.REGEX,
        "_parse_check",
        "_parse_with_caching",
    ),
    Case("mako_quotes", "mako==1.2.1", "1.2.2", Kind.REGEX, "match_tag_start", "Lexer.parse"),
    Case(
        "multipart_header",
        "python-multipart==0.0.6",
        "0.0.7",
        Kind.REGEX,
        "parse_options_header",
        "create_form_parser",
    ),
    Case(
        "starlette_range",
        "starlette==0.49.0",
        "0.49.1",
        Kind.REGEX,
        "_parse_range_header",
        "FileResponse.__call__",
        also_true="loop_blocked",
    ),
    Case(
        "dacite_orders", "dacite==1.7.0", "1.8.0", Kind.REPEATED, "from_dict", "_build_value", is_direct=True
    ),
    Case("wcwidth_columns", "wcwidth==0.1.9", "0.2.5", Kind.REPEATED, "wcwidth", "wcswidth"),
    Case(
        "faker_people",
        "faker==5.4.1",
        "5.5.0",
        Kind.REPEATED,
        "random_elements choices_distribution",
        "random_element",
    ),
    Case(
        "packaging_candidates",
        "packaging==25.0",
        "26.0",
        Kind.REPEATED,
        "_compare_less_than_equal _compare_greater_than_equal",
        "Specifier.contains",
    ),
    Case("pillow_tiles", "pillow==10.1.0", "10.2.0", Kind.REPEATED, "minmax _getextrema", "Stat.__getattr__"),
    Case(
        "tomlkit_services",
        "tomlkit==0.15.0",
        "0.15.1",
        Kind.COPY,
        "Container.append",
        "Parser.parse",
        square=Square(192, "Container.append", "tomlkit/container.py", 262, 262),
    ),
    Case(
        "prov_files",
        "prov==2.0.0",
        "2.0.1",
        Kind.COPY,
        "NamespaceManager.valid_qualified_name",
        "ProvBundle.valid_qualified_name",
    ),
    Case(
        "pdfme_report",
        "pdfme==0.4.0",
        "0.4.1",
        Kind.COPY,
        "get_border get_cell_style _recursive_content_parse",
        "add_cell add_row get_cell_dimensions PDFText.__init__",
    ),
    Case(
        "dateparser_command",
        "dateparser==1.2.1",
        "1.2.2",
        Kind.IMPORT,
        "dateparser.timezone_parser timezone_parser.py build_tz_offsets",
        one_start="4 July 2020",
    ),
    Case(
        "typer_command",
        "typer==0.16.1",
        "0.17.3",
        Kind.IMPORT,
        "typer.main typer/main.py rich_utils rich_utils.py rich.traceback",
        one_start="guest",
    ),
    Case(
        "email_command",
        "email-validator==1.3.1",
        "2.0.0",
        Kind.IMPORT,
        "email_validator email_validator/__init__.py dns.resolver dns/resolver.py",
        is_direct=True,
        one_start="user@example.org",
    ),
    Case(
        "multidict_form",
        "multidict==6.4.4",
        "6.5.1",
        Kind.NATIVE,
        "pair_list_get_one _multidict_getone",
        "multidict_getone MultiDict.getone",
        square=Square(80_000, "pair_list_get_one", "pair_list.h", 690, 704),
    ),
    Case(
        "pillow_margins",
        "pillow==10.4.0",
        "11.0.0",
        Kind.NATIVE,
        "ImagingGetBBox",
        "_getbbox ImagingCore.getbbox",
    ),
    Case("ujson_numbers", "ujson==5.11.0", "5.12.0", Kind.LEAK, "loads", is_direct=True),
    Case("msgpack_rejects", "msgpack==1.2.2", "1.2.3", Kind.LEAK, "unpackb", is_direct=True),
    Case("multidict_headers", "multidict==6.3.0", "6.3.2", Kind.LEAK, "MultiDict", is_direct=True),
]
