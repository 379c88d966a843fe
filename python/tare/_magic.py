"""`%%tare` and `%tare` for IPython and Jupyter."""

import argparse
import ast
import linecache
import os
import shlex
from typing import Any, NoReturn, cast

from tare import _native
from tare._profile import Profile


class Options(argparse.ArgumentParser):
    def __init__(self) -> None:
        super().__init__(prog="%%tare", add_help=False)
        self.add_argument("-o", "--output", metavar="PATH", type=os.path.expanduser)
        self.add_argument("-q", "--quiet", action="store_true")
        self.add_argument("--name")
        self.add_argument("--no-profiling", metavar="GLOB", action="append", default=[])

    def error(self, message: str) -> NoReturn:
        from IPython.core.error import UsageError

        raise UsageError(f"{message}\n{self.format_usage()}")


def load_ipython_extension(shell: Any) -> None:
    """What `%load_ext tare` calls."""

    def tare(line: str, cell: str | None = None) -> object:
        """Profiles a cell with `%%tare [OPTIONS]`, or one statement with `%tare STATEMENT`.

        -o PATH              also save the profile; a name such as report.html implies its format
        -q                   do not show the report
        --name NAME          keep the tare.Profile in this variable
        --no-profiling GLOB  bill matching functions and regions to their callers
        """
        options = Options().parse_args([] if cell is None else shlex.split(line, comments=True))
        return run(shell, line if cell is None else cell, options)

    # IPython would otherwise expand {braces} and $names in the statement.
    from IPython.core.magic import no_var_expand

    shell.register_magic_function(no_var_expand(tare), "line_cell", "tare")


def run(shell: Any, source: str, options: argparse.Namespace) -> object:
    """Runs the code as the cell itself would, and shows the report even if it raises."""
    from IPython.display import display

    output = _native.Output(options.output) if options.output else None
    # Named as IPython names a cell, so that reports give its number.
    number = len(shell.history_manager.input_hist_raw) - 1
    name = f"<ipython-input-{number}-{hash(source) % 16**12:012x}>"
    source = shell.transform_cell(source)
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    module = shell.transform_ast(shell.compile.ast_parse(source, name))
    last = module.body.pop() if module.body and isinstance(module.body[-1], ast.Expr) else None
    statements = shell.compile(module, name, "exec")
    value = last and shell.compile(ast.Expression(last.value), name, "eval")

    profile = Profile(no_profiling=options.no_profiling)
    try:
        with profile:
            exec(statements, shell.user_global_ns, shell.user_ns)
            return value and eval(value, shell.user_global_ns, shell.user_ns)
    finally:
        if profile._saved:
            if options.name:
                shell.user_ns[options.name] = profile
            if not options.quiet:
                cast(Any, display)(profile)
            if output:
                profile._saved.save(output, None)
