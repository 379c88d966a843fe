"""What differs between two versions of a Python file, as far as it can change what runs."""

import ast
import warnings
from collections import defaultdict
from typing import Literal, NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The body of a function with such a decorator never runs as Python, or only for the first caller.
_UNSEEN = ("jit", "vectorize", "compile", "kernel", "script", "cache", "memo")
# Any other decorator may enter what it is given in a registry.
_PLAIN_DECORATORS = {
    *("abstractmethod", "cached_property", "classmethod", "property", "staticmethod"),
    *("asynccontextmanager", "cache", "contextmanager", "dataclass", "fixture", "lru_cache"),
    *("final", "overload", "override"),
}
_RUNS_CODE = (ast.Call, ast.NamedExpr, ast.comprehension)


class Import(NamedTuple):
    # With a dot in front for each level of a relative import.
    module: str
    member: str | None


class Binding(NamedTuple):
    """One thing that importing a file does."""

    # The qualified name that it binds, if it is no more than that.
    name: str | None
    text: str
    kind: Literal["definition", "data", "effect"] | Import


class Edits(NamedTuple):
    # By qualified name.
    functions: set[str]
    # Those of names that only one version has.
    bindings: list[Binding]
    # Whether importing the file has another result, beyond those two.
    is_module_changed: bool
    are_docstrings_changed: bool = False


class _Version:
    def __init__(self, source: bytes) -> None:
        self.functions: defaultdict[str, list[str]] = defaultdict(list)
        self.unseen: set[str] = set()
        self.docstrings: set[tuple[str, str]] = set()
        self.bindings: list[Binding] = []
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
        for node in ast.walk(module):
            if not isinstance(node, Function | ast.ClassDef | ast.Module):
                continue
            if (text := ast.get_docstring(node, clean=False)) is not None:
                self.docstrings.add((getattr(node, "name", ""), text))
                node.body = node.body[1:]
        self._add(module.body, "")
        self.names = {binding.name for binding in self.bindings}

    def _add(self, statements: list[ast.stmt], owner: str) -> None:
        scope = owner and owner + "."
        for node in statements:
            if isinstance(node, Function):
                name, decorators = scope + node.name, " ".join(map(ast.unparse, node.decorator_list))
                self.functions[name].append(ast.dump(node))
                self.unseen.update([name] * any(word in decorators for word in _UNSEEN))
                defaults = filter(None, [*node.args.defaults, *node.args.kw_defaults])
                calls = [ast.dump(default) for default in defaults if _runs_code(default)]
                is_plain = not calls and all(map(_is_plain, node.decorator_list))
                text = " ".join([type(node).__name__, decorators, *calls])
                self.bindings.append(Binding(name, text, "definition" if is_plain else "effect"))
            elif isinstance(node, ast.ClassDef):
                header = " ".join(map(ast.dump, [*node.bases, *node.keywords, *node.decorator_list]))
                # A base knows its subclasses.
                is_plain = not node.bases and not node.keywords and all(map(_is_plain, node.decorator_list))
                self.bindings.append(
                    Binding(scope + node.name, header, "definition" if is_plain else "effect")
                )
                self._add(node.body, scope + node.name)
            elif isinstance(node, ast.Import | ast.ImportFrom) and not owner:
                self.bindings += (_imported(node, alias) for alias in node.names)
            elif not isinstance(node, ast.Pass):
                # An attribute is part of its class: it hides an inherited one, or is a field.
                bound = _bound_name(node)
                is_data = bound and not _runs_code(node)
                self.bindings.append(Binding(owner or bound, ast.dump(node), "data" if is_data else "effect"))


def _imported(node: ast.Import | ast.ImportFrom, alias: ast.alias) -> Binding:
    if isinstance(node, ast.Import):
        origin = Import(alias.name, None)
    else:
        origin = Import("." * node.level + (node.module or ""), alias.name)
    is_more = alias.name == "*" or origin.module == "__future__"
    return Binding(None if is_more else alias.asname or alias.name.partition(".")[0], repr(origin), origin)


def _runs_code(node: ast.AST) -> bool:
    return any(isinstance(part, _RUNS_CODE) for part in ast.walk(node))


def _is_plain(decorator: ast.expr) -> bool:
    words = ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator).split(".")
    return words[-1] in _PLAIN_DECORATORS or words[:2] == ["pytest", "mark"]


def _bound_name(node: ast.stmt) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return None


def between(source: bytes, other_source: bytes) -> Edits:
    try:
        own, other = _Version(source), _Version(other_source)
    except (SyntaxError, ValueError, RecursionError):
        return Edits(set(), [], True)
    names = {*own.functions, *other.functions}
    functions = {name for name in names if own.functions[name] != other.functions[name]}
    kept = (own.names & other.names) | {None}
    same = [[binding for binding in version.bindings if binding.name in kept] for version in (own, other)]
    # What is in a class that one version lacks can be seen only through the class.
    bindings = [
        binding
        for binding in own.bindings + other.bindings
        if binding.name not in kept
        and (binding.kind == "effect" or ((binding.name or "").rpartition(".")[0] or None) in kept)
    ]
    is_unseen = bool(functions & kept & (own.unseen | other.unseen))
    # Libraries read a module that holds only data as a whole, as settings.
    is_settings = not (own.functions and other.functions) and any(it.kind == "data" for it in bindings)
    is_changed = same[0] != same[1] or is_unseen or is_settings
    return Edits(functions, bindings, is_changed, own.docstrings != other.docstrings)
