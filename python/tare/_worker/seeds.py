"""Gives the shared random generators one state for a while, so that all sides are checked on equal data."""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

# One that a program is unlikely to choose, so that a seed of its own can be told from it.
_SEED = 0x7A2E_5EED


@contextlib.contextmanager
def _python(module: Any, is_loading: bool) -> Iterator[None]:
    before = module.getstate()
    version, words, _ = random.Random(0).getstate()
    # Seeding drops the spare number that `gauss` keeps.
    module.setstate((version, words, 0.5))
    try:
        yield
    finally:
        if not is_loading or module.getstate()[2] is not None:
            module.setstate(before)


@contextlib.contextmanager
def _numpy(module: Any, is_loading: bool) -> Iterator[None]:
    before, entropy = module.get_state(legacy=False), getattr(module.bit_generator, "randbits", None)
    if before["bit_generator"] == "MT19937":
        module.set_state(module.RandomState(0).get_state())
    # This is where `default_rng()` gets its seed. One that a module keeps must stay random for the calls.
    if not is_loading:
        module.bit_generator.randbits = random.Random(0).getrandbits
    try:
        yield
    finally:
        module.bit_generator.randbits = entropy
        # Seeding drops the generator's seed sequence.
        if not is_loading or getattr(module.mtrand._rand._bit_generator, "_seed_seq", None):
            module.set_state(before)


@contextlib.contextmanager
def _torch(module: Any, is_loading: bool) -> Iterator[None]:
    seed, before = module.initial_seed(), module.get_rng_state()
    on_devices = module.cuda.get_rng_state_all() if module.cuda.is_initialized() else []
    module.manual_seed(_SEED)
    try:
        yield
    finally:
        if module.initial_seed() == _SEED:
            module.manual_seed(seed)
            module.set_rng_state(before)
            module.cuda.set_rng_state_all(on_devices)


# With a name that tells the library from another module of its name.
_LIBRARIES = {
    "random": ("getstate", _python),
    "numpy.random": ("mtrand", _numpy),
    "torch": ("manual_seed", _torch),
}


class _Finder:
    """Tells of each of those libraries as soon as it is imported."""

    def __init__(self, imported: Callable[[str, Any], None]) -> None:
        self.imported = imported

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _LIBRARIES else None
        loader: Any = spec and spec.loader
        # A zip file's loader serves its other modules too.
        if getattr(loader, "name", None) != name:
            return None

        def execute(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            self.imported(name, module)

        loader.exec_module = execute
        return spec


@contextlib.contextmanager
def seeded(is_loading: bool = False) -> Iterator[None]:
    """Afterwards the generators are as before, unless the module that is being loaded has chosen a seed."""
    with contextlib.ExitStack() as stack:

        def seed(name: str, module: Any) -> None:
            mark, library = _LIBRARIES[name]
            if hasattr(module, mark) and finder in sys.meta_path:
                stack.enter_context(library(module, is_loading))

        finder = _Finder(seed)
        # Just ahead of the usual finder, so that the program's own come first as ever.
        sys.meta_path.insert(sys.meta_path.index(PathFinder) if PathFinder in sys.meta_path else 0, finder)
        stack.callback(lambda: sys.meta_path.remove(finder) if finder in sys.meta_path else None)
        for name in _LIBRARIES:
            seed(name, sys.modules.get(name))
        yield
