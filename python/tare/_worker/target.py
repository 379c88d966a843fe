"""Finds the callable that `file.py:function` or `package.module:function` names."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any


def keywords_for(function: Callable[..., Any], parameters: list[tuple[str, str, bool]]) -> dict[str, Any]:
    """A sweep's values. One that has another use, as `{NAME}` in a command, is passed only if it is taken."""
    return {
        name: _parse_number(text)
        for name, text, has_other_use in parameters
        if not has_other_use or _takes(function, name)
    }


def _takes(function: Callable[..., Any], name: str) -> bool:
    import inspect

    try:
        inspect.signature(function).bind_partial(**{name: None})
    except (TypeError, ValueError):
        return False
    return True


def _parse_number(text: str) -> int | float | str:
    for kind in (int, float):
        try:
            # `nan` and `infinity` are words.
            return kind(text) if any(map(str.isdigit, text)) else text
        except ValueError:
            pass
    return text


def load(target: str) -> Callable[..., Any]:
    place, _, name = target.rpartition(":")
    value: Any = _load_file(place) if place.endswith(".py") else importlib.import_module(place)
    for part in name.split("."):
        if not hasattr(value, part):
            known = [key for key, item in vars(value).items() if callable(item) and not key.startswith("_")]
            raise AttributeError(f"{place} has no `{name}`; its callables are: {', '.join(known[:30])}")
        value = getattr(value, part)
    if not callable(value):
        raise TypeError(f"{target} is a {type(value).__name__}, which cannot be called: name a function")
    return value  # type: ignore[no-any-return]


def _load_file(place: str) -> ModuleType:
    path = os.path.abspath(place)
    if not os.path.isfile(path):
        raise FileNotFoundError(f"there is no file {place} in {os.getcwd()}")
    folder, name = os.path.split(path.removesuffix(".py"))
    root, parts = folder, [] if name == "__init__" else [name]
    while os.path.isfile(os.path.join(root, "__init__.py")) and os.path.basename(root).isidentifier():
        root, package = os.path.split(root)
        parts.insert(0, package)
    sys.path.insert(0, root)
    if root != folder:
        sys.path.append(folder)
    if all(map(str.isidentifier, parts)):
        top = sys.modules.get(parts[0])
        if top is None or (getattr(top, "__file__", None) or "").startswith(os.path.join(root, parts[0])):
            module = importlib.import_module(".".join(parts))
            if getattr(module, "__file__", None) == path:
                return module
    # The name is taken, or is no name for a module.
    alias = "tare_variant_" + path.encode(errors="replace").hex()
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, path)
        assert spec and spec.loader
        sys.modules[alias] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[alias])
    return sys.modules[alias]
