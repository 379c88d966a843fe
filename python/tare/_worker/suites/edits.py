"""What differs between two versions of a Python file, as far as it can change what runs."""

import ast
from collections import defaultdict
from typing import NamedTuple

Function = ast.FunctionDef | ast.AsyncFunctionDef
# The body of a function with such a decorator never runs as Python, or only for the first caller.
_UNSEEN = ("jit", "vectorize", "compile", "kernel", "script", "cache", "memo")


class Edits(NamedTuple):
    # By qualified name.
    functions: set[str]
    # Whether importing the file has another result, beyond those functions and names that are new or gone.
    is_module_changed: bool


class _Version:
    def __init__(self, path: str) -> None:
        self.functions: defaultdict[str, list[str]] = defaultdict(list)
        self.unseen: set[str] = set()
        # What importing does, in order, each with the name that it binds if that is all that it does.
        self.steps: list[tuple[str | None, str]] = []
        try:
            with open(path, "rb") as file:
                module = ast.parse(file.read())
        except FileNotFoundError:
            return
        for node in ast.walk(module):
            if isinstance(node, Function | ast.ClassDef | ast.Module) and ast.get_docstring(node) is not None:
                node.body = node.body[1:]
        self._add(module.body, "")

    def _add(self, statements: list[ast.stmt], scope: str) -> None:
        for node in statements:
            if isinstance(node, Function):
                decorators = " ".join(map(ast.unparse, node.decorator_list))
                self.functions[scope + node.name].append(ast.dump(node))
                self.unseen.update([scope + node.name] * any(word in decorators for word in _UNSEEN))
                self.steps.append((scope + node.name, decorators))
            elif isinstance(node, ast.ClassDef):
                header = [*node.bases, *node.keywords, *node.decorator_list]
                self.steps.append((scope + node.name, " ".join(map(ast.dump, header))))
                self._add(node.body, f"{scope}{node.name}.")
            elif isinstance(node, ast.Import | ast.ImportFrom) and node.names[0].name != "*":
                origin = f"{getattr(node, 'level', '')} {getattr(node, 'module', '')}"
                self.steps += [
                    (scope + (alias.asname or alias.name), f"{origin} {alias.name}") for alias in node.names
                ]
            elif not isinstance(node, ast.Pass):
                # A class's new attribute hides an inherited one, or is a new field.
                self.steps.append((None if scope else _bound_name(node), scope + ast.dump(node)))


def _bound_name(node: ast.stmt) -> str | None:
    match node:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return None


def between(path: str, other_path: str) -> Edits:
    try:
        own, other = _Version(path), _Version(other_path)
    except (SyntaxError, ValueError):
        return Edits(set(), True)
    names = {*own.functions, *other.functions}
    functions = {name for name in names if own.functions[name] != other.functions[name]}
    # A name that one version lacks is used by changed code alone.
    kept = ({name for name, _ in own.steps} & {name for name, _ in other.steps}) | {None}
    steps = [[step for step in version.steps if step[0] in kept] for version in (own, other)]
    return Edits(functions, steps[0] != steps[1] or bool(functions & (own.unseen | other.unseen)))
