"""Fails when sibling modules of a Rust crate use each other in a circle.

    python3 scripts/circles.py [CRATE_FOLDER ...]

A module stands for all that is below it. It may use what its parent defines, but a name that the parent
only imports counts as a use of the module that defines it. Code under `#[cfg(test)]` is exempt.
"""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

TOKEN = re.compile(
    r"""
    (?P<skipped> //[^\n]* | /\*.*?\*/                          # comments
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes)                  # raw strings
      | [bc]?"(?:\\.|[^"\\])*" | b?'(?:\\.[^']*|[^'\\])' )     # strings and characters
    | \w+ | :: | \S
    """,
    re.VERBOSE | re.DOTALL,
)
CLOSERS = {"(": ")", "[": "]", "{": "}"}
DEFINERS = {"fn", "struct", "enum", "union", "trait", "type", "const", "static"}
CFG_TEST = ["#", "[", "cfg", "(", "test", ")", "]"]

Segments = tuple[str, ...]


class Token(NamedTuple):
    text: str
    line: int


@dataclass(eq=False)
class Module:
    name: Segments
    file: Path
    parent: "Module | None"
    children: dict[str, "Module"] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    imported: dict[str, Segments] = field(default_factory=dict)
    globs: list[Segments] = field(default_factory=list)
    paths: list[tuple[Segments, int]] = field(default_factory=list)

    def lineage(self) -> list["Module"]:
        """The modules from the crate's root down to this one."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    def tree(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.tree()


class Tokens:
    """A file's tokens, which are taken from the front."""

    def __init__(self, file: Path) -> None:
        source = file.read_text()
        self.rest: list[Token] = []
        line, counted = 1, 0
        for match in TOKEN.finditer(source):
            line += source.count("\n", counted, match.start())
            counted = match.start()
            if not match["skipped"]:
                self.rest.append(Token(match[0], line))
        self.rest.reverse()

    def peek(self, ahead: int = 0) -> str:
        return self.rest[-1 - ahead].text if ahead < len(self.rest) else ""

    def take(self) -> Token:
        return self.rest.pop()

    def accept(self, *texts: str) -> bool:
        if any(self.peek(ahead) != text for ahead, text in enumerate(texts)):
            return False
        del self.rest[-len(texts) :]
        return True

    def skip_item(self) -> None:
        """Skips an item, a statement or a field, up to the end of the block that holds it at most."""
        depth = 0
        while self.rest and (depth or self.peek() not in CLOSERS.values()):
            text = self.take().text
            depth += (text in CLOSERS) - (text in CLOSERS.values())
            if depth == 0 and text in ("}", ";"):
                return


def read_use(tokens: Tokens, module: Module, path: Segments = ()) -> None:
    if tokens.accept("{"):
        while not tokens.accept("}"):
            read_use(tokens, module, path)
            tokens.accept(",")
        return
    text, line = tokens.take()
    if text == "::" or tokens.accept("::"):
        read_use(tokens, module, (*path, text))
        return
    if text not in ("self", "*"):
        path = (*path, text)
    module.paths.append((path, line))
    if text == "*":
        module.globs.append(path)
    else:
        module.imported[tokens.take().text if tokens.accept("as") else path[-1]] = path


def read_child(tokens: Tokens, parent: Module, folder: Path) -> None:
    name = tokens.take().text
    file = parent.file
    if not tokens.accept("{"):
        file = folder / f"{name}.rs" if (folder / f"{name}.rs").exists() else folder / name / "mod.rs"
        tokens = Tokens(file)
    parent.children[name] = Module((*parent.name, name), file, parent)
    read_module(tokens, parent.children[name], folder / name)


def read_module(tokens: Tokens, module: Module, folder: Path) -> None:
    """Reads up to the end of the file, or to the brace that closes an inline module."""
    depth = 0
    while tokens.rest and depth >= 0:
        if tokens.accept(*CFG_TEST):
            tokens.skip_item()
            continue
        text, line = tokens.take()
        if text in ("{", "}"):
            depth += 1 if text == "{" else -1
        elif text == "mod":
            read_child(tokens, module, folder)
        elif text == "use" and tokens.peek() != "<":
            read_use(tokens, module)
        elif text in DEFINERS and depth == 0:
            module.defined.add(tokens.peek())
        elif text.isidentifier():
            path = [text]
            while tokens.peek(1).isidentifier() and tokens.accept("::"):
                path.append(tokens.take().text)
            # A word by itself may be a variable, unless it is spelt like a type or a constant.
            if len(path) > 1 or text[0].isupper():
                module.paths.append((tuple(path), line))


def follow(module: Module, path: Segments, asked: frozenset[tuple[Module, str]]) -> list[Module]:
    """The modules that a path leads through, in order. None if its first name is not known in `module`."""
    if not path or (module, path[0]) in asked:
        return []
    first, rest = path[0], path[1:]
    steps = {"crate": module.lineage()[0], "self": module, "super": module.parent, **module.children}
    if step := steps.get(first):
        return [step, *follow(step, rest, asked)]
    if first in module.defined:
        return [module]
    asked |= {(module, first)}
    if first in module.imported:
        return [module, *follow(module, module.imported[first] + rest, asked)]
    for glob in module.globs:
        if (source := follow(module, glob, asked)) and (found := follow(source[-1], path, asked)):
            return [module, *found]
    return []


def sibling_uses(root: Module) -> dict[Module, dict[Module, set[tuple[Path, int]]]]:
    """For each module, the siblings that it uses and the lines that do so."""
    uses: dict[Module, dict[Module, set[tuple[Path, int]]]] = defaultdict(lambda: defaultdict(set))
    for module in root.tree():
        for path, line in module.paths:
            # An imported item is charged to its `use` line alone.
            if len(path) == 1 and path[0] in module.imported:
                continue
            for used in follow(module, path, frozenset()):
                for ours, theirs in zip(module.lineage(), used.lineage(), strict=False):
                    if ours is not theirs:
                        uses[ours][theirs].add((module.file, line))
                        break
    return uses


def circles(crate: Path) -> Iterator[str]:
    """Describes each group of siblings in which every one leads to every other."""
    file = crate / "src/lib.rs"
    root = Module((crate.name,), file, None)
    read_module(Tokens(file), root, file.parent)
    uses = sibling_uses(root)

    def reached_from(start: Module) -> set[Module]:
        reached: set[Module] = set()
        pending = [start]
        while pending:
            new = uses[pending.pop()].keys() - reached
            reached |= new
            pending += new
        return reached

    reach = {module: reached_from(module) for module in root.tree()}
    for module in reach:
        group = [other for other in reach if other in reach[module] and module in reach[other]]
        if not group or group[0] is not module:
            continue
        lines = [f"circle in {'::'.join(module.name[:-1])}: {', '.join(one.name[-1] for one in group)}"]
        for user in group:
            for used in group:
                if places := uses[user].get(used):
                    where = " ".join(f"{file}:{line}" for file, line in sorted(places))
                    lines.append(f"  {user.name[-1]} uses {used.name[-1]}: {where}")
        yield "\n".join(lines)


def main() -> int:
    crates = [Path(argument) for argument in sys.argv[1:]] or sorted(Path("crates").iterdir())
    found = [circle for crate in crates for circle in circles(crate)]
    for circle in found:
        print(circle)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
