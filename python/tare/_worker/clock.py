"""The clocks by which the worker times, out of reach of freezegun and its like."""

from importlib.machinery import BuiltinImporter
from typing import Any


def _own_time_module() -> Any:
    """The shared one may be patched already: `tare.compare` can be called while the clock is frozen."""
    spec = BuiltinImporter.find_spec("time")
    assert spec
    return BuiltinImporter.create_module(spec)


time = _own_time_module()
