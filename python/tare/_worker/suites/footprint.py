"""Records what each benchmark depends on: the functions it runs, the names they use, the files it reads."""

import contextlib
import dis
import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from ..trace import watch

if TYPE_CHECKING:
    from .case import Suite

# What a fact is about: a file and a function in it, a file, a folder or a name. The last four stand alone.
Verb = Literal[
    "runs", "imports", "reads", "lists", "names", "seeks", "reflects", "spawns", "uses_build", "is_unseen"
]

_STARTS_A_PROCESS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system", "os.exec")
_PROBING = frozenset({"getattr", "hasattr"})
_LISTING = frozenset({"getmembers", "__dict__", "attrgetter"})
_LISTING_BUILTINS = frozenset({"globals", "vars", "dir", "eval", "exec"})
_WORKER = os.path.dirname(os.path.dirname(__file__)) + os.sep


class Footprint(TypedDict):
    """Its paths are from the top of the repository."""

    names: list[str]
    # For each `fact`, the benchmarks of which it holds, by their place in `names`. None stands for all.
    facts: dict[str, list[int] | None]
    benchmark_files: list[str]
    # For each of the project's modules, the package from which its relative imports start.
    packages: dict[str, str]
    # All that are loaded, and whether each is a package.
    modules: dict[str, bool]
    # Attributes that libraries may ask an object for.
    probed: list[str]


def fact(verb: Verb, *about: str) -> str:
    text = "\0".join(about)
    # Footprints are kept, and a string in the code may be a secret.
    return f"{verb}\0{zlib.crc32(text.encode(errors='replace')) if verb == 'names' else text}"


def _about(verb: Verb, facts: set[str]) -> set[str]:
    return {each.split("\0")[1] for each in facts if each.startswith(verb + "\0")}


def _strings(constants: tuple[Any, ...] | frozenset[Any]) -> Iterator[str]:
    for constant in constants:
        if isinstance(constant, tuple | frozenset):
            yield from _strings(constant)
        elif isinstance(constant, str) and len(constant) < 200 and " " not in constant:
            yield constant


def _facts_in(code: CodeType) -> set[str]:
    """What this code may look up by name."""
    texts = _strings(code.co_consts)
    words = {word for text in texts for word in (os.path.basename(text), *re.findall(r"\w+", text))}
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    named = [step for step in steps if step.opcode in dis.hasname]
    # The body of a module or a class also holds the names that it defines, some of them as strings.
    words -= {step.argval for step in named if step.opname == "STORE_NAME"} | {*code.co_qualname.split(".")}
    names = {step.argval for step in named if step.opname not in ("STORE_NAME", "IMPORT_NAME")}
    sought = (step.argval.split(".") for step in named if step.opname.startswith("IMPORT_"))
    facts = {fact("seeks", part) for parts in sought for part in parts}
    facts.update(fact("names", name) for name in names | words)
    probes = (at for at, step in enumerate(steps) if step.opcode in dis.hasname and step.argval in _PROBING)
    plain = {step.argval for step in named if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    lists = names & _LISTING or plain & _LISTING_BUILTINS
    if lists or not all(_is_literal_probe(steps[at + 1 : at + 9]) for at in probes):
        facts.add(fact("reflects"))
    return facts


def _is_literal_probe(after: list[dis.Instruction]) -> bool:
    """Whether these are the arguments of `getattr(a.b, "c")`."""
    kinds = [step.opname for step in after if step.opname not in ("PUSH_NULL", "LOAD_ATTR")]
    is_literal = kinds[1:2] == ["LOAD_CONST"] and kinds[0].startswith("LOAD_")
    rest = next((kind for kind in kinds[2:] if not kind.startswith("LOAD_")), "")
    return is_literal and rest in ("PRECALL", "CALL")


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_importing(frame: FrameType) -> bool:
    return any(
        caller.f_code.co_name == "<module>" and caller.f_globals.get("__name__") != "__main__"
        for caller in _callers(frame)
    )


class Recorder:
    def __init__(self, root: str) -> None:
        self.root = root
        # The benchmark that runs, then any shared set-up that runs for it.
        self.subjects: list[str] = []
        self.of_subject: defaultdict[str, set[str]] = defaultdict(set)
        # What happens on import or between benchmarks serves all later ones. By the file of its code.
        self.of_file: defaultdict[str, set[str]] = defaultdict(set)
        self.packages: dict[str, str] = {}
        self.probed: set[str] = set()
        self.own_paths: dict[str, str | None] = {}
        # Holding the code keeps its id from being used again.
        self.codes: dict[int, tuple[CodeType, set[str]]] = {}
        self.stop: Any = None
        self.is_busy = False
        # Such as `sitecustomize`, of which nothing was seen.
        self.of_file[""].update(fact("reads", path) for path in self._loaded_files())
        sys.addaudithook(self._audit)
        self._restart()

    def _restart(self) -> None:
        """Each function is then reported once more. Asking for lines leaves the profile hook free."""
        if self.stop:
            self.stop()
        self.stop = watch(self._started, lambda *_: None)
        if not self.stop:
            self.of_file[""].add(fact("is_unseen"))

    @contextlib.contextmanager
    def noting(self, subject: str) -> Iterator[None]:
        self.subjects.append(subject)
        self._restart()
        try:
            yield
        finally:
            if sys.version_info < (3, 12) and not sys.gettrace():
                self.of_subject[subject].add(fact("is_unseen"))
            self.subjects.pop()
            self._restart()

    def _inside(self, path: str) -> str | None:
        """The path from the top of the project, if it lies there."""
        path = os.path.realpath(path) + os.sep
        return path[len(self.root) + 1 : -1] if path.startswith(self.root + os.sep) else None

    def _own_path(self, code: CodeType) -> str | None:
        name = code.co_filename
        if name not in self.own_paths:
            self.own_paths[name] = None if name.startswith("<") else self._inside(name)
        return self.own_paths[name]

    def _loaded_files(self) -> set[str]:
        return {path for file in loaded_files().values() if (path := self._inside(file))}

    def _note(self, facts: set[str], frame: FrameType, file: str) -> None:
        if not self.subjects or _is_importing(frame):
            self.of_file[file] |= facts
        for subject in self.subjects:
            self.of_subject[subject] |= facts

    def _started(self, frame: FrameType) -> bool:
        code = frame.f_code
        if path := self._own_path(code):
            if id(code) not in self.codes:
                self.codes[id(code)] = code, {*_facts_in(code), _running(path, code)}
            if code.co_name == "<module>":
                self.packages[path] = frame.f_globals.get("__package__") or ""
            self._note(self.codes[id(code)][1], frame, path)
        elif code.co_qualname == "BaseProcess.start":
            self._starts_a_process(frame)
        elif not _PROBING.isdisjoint(code.co_names) and not code.co_filename.startswith(_WORKER):
            self.probed.update(filter(str.isidentifier, _strings(code.co_consts)))
        return False

    def _starts_a_process(self, frame: FrameType) -> None:
        # Libraries run small commands as they are imported.
        if self.subjects and not _is_importing(frame):
            self._note({fact("spawns")}, frame, "")

    def _asker(self, frame: FrameType) -> str | None:
        """The project's file for whose code this happens, unless it is part of loading a module."""
        for caller in _callers(frame):
            if caller.f_code.co_filename.startswith("<frozen importlib"):
                return None
            if path := self._own_path(caller.f_code):
                return path
        return None

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_A_PROCESS:
            self._starts_a_process(sys._getframe(1))
        elif event == "open" and arguments[2] & os.O_WRONLY:
            pass
        elif event in ("open", "sqlite3.connect", "ctypes.dlopen", "os.listdir", "os.scandir"):
            # A hook that raises makes the program's own call fail.
            with contextlib.suppress(OSError, TypeError, ValueError):
                self._touches(os.fsdecode(arguments[0] or "."), event.startswith("os."), sys._getframe(1))
        elif event == "object.__getattr__" and arguments[1] == "__code__" and not self.is_busy:
            self.is_busy = True
            try:
                self._takes_code(arguments[0], sys._getframe(1))
            finally:
                self.is_busy = False

    def _touches(self, name: str, is_folder: bool, frame: FrameType) -> None:
        if (path := self._inside(name)) is None or "__pycache__" in path:
            return
        asker = self._asker(frame)
        # The frameworks read sources and folders to find the benchmarks.
        if asker or not (is_folder or path.endswith(".py")):
            self._note({fact("lists" if is_folder else "reads", path)}, frame, asker or "")

    def _takes_code(self, function: object, frame: FrameType) -> None:
        """A compiler takes a function's code, which then never runs. `inspect` only wants the signature."""
        if not isinstance(function, FunctionType) or frame.f_globals.get("__name__") == "inspect":
            return
        if (path := self._own_path(function.__code__)) and self._asker(frame):
            self._note({_running(path, function.__code__)}, frame, path)

    def _built_files(self, used: set[str]) -> set[str]:
        import subprocess

        environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
        words = ["git", "-C", self.root, "ls-files", "-z", "--recurse-submodules"]
        listed = subprocess.run(words, env=environment, capture_output=True, check=False).stdout
        unlisted = used - set(os.fsdecode(listed).split("\0"))
        return {path for path in unlisted if os.path.isfile(os.path.join(self.root, path))}

    def footprint(self, suite: "Suite") -> Footprint:
        """Ends the watching."""
        if self.stop:
            self.stop()
            self.stop = None
        own = [
            set().union(*(self.of_subject[it] for it in {name, *suite.shared(name)})) for name in suite.names
        ]
        benchmark_files = {path for file in suite.files if (path := self._inside(file))}
        # A benchmark may have inherited all its code from another file than its own.
        homes = [
            {self._inside(suite.homes[name]), *_about("runs", facts)}
            for name, facts in zip(suite.names, own, strict=True)
        ]
        every = set().union(*self.of_file.values(), *own)
        of_all: set[str] = set()
        for path, facts in list(self.of_file.items()):
            # What a file of benchmarks does on import is for its own, unless other code imports it.
            if path in benchmark_files and fact("seeks", module_name(path)) not in every:
                for at in (at for at, paths in enumerate(homes) if path in paths):
                    own[at] |= facts
            else:
                of_all |= facts
        read = {path for path in _about("reads", every) if ".pytest_cache" not in path}
        if self._built_files(read | self._loaded_files()):
            of_all.add(fact("uses_build"))
        holders: defaultdict[str, list[int]] = defaultdict(list)
        for at, facts in enumerate(own):
            for each in facts - of_all:
                holders[each].append(at)
        return Footprint(
            names=suite.names,
            facts={**holders, **dict.fromkeys(of_all)},
            benchmark_files=sorted(benchmark_files),
            packages=self.packages,
            modules={name: "__path__" in _namespace(module) for name, module in list(sys.modules.items())},
            probed=sorted(self.probed),
        )


def _running(path: str, code: CodeType) -> str:
    name = code.co_qualname.partition(".<locals>")[0]
    return fact("imports", path) if name == "<module>" else fact("runs", path, name)


def _namespace(module: object) -> dict[str, Any]:
    """Without waking a module that loads lazily."""
    try:
        namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
        return namespace
    except AttributeError:
        return {}


def loaded_files() -> dict[str, str]:
    """The file of each module that has one."""
    files = {name: _namespace(module).get("__file__") for name, module in list(sys.modules.items())}
    return {name: file for name, file in files.items() if isinstance(file, str)}


def module_name(path: str) -> str:
    """The last part of the name by which a file is imported."""
    return os.path.basename(path.removesuffix(".py").removesuffix("/__init__"))
