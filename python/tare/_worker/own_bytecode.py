"""Keeps the unpacked worker's bytecode beside it, whatever Python is told to do with the user's."""

import os
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from types import CodeType


class _Loader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType | None:
        """This runs none of the module, so the settings reach nothing that it imports."""
        settings = sys.dont_write_bytecode, sys.pycache_prefix
        sys.dont_write_bytecode, sys.pycache_prefix = False, None
        try:
            return super().get_code(fullname)
        finally:
            sys.dont_write_bytecode, sys.pycache_prefix = settings


def keep() -> None:
    package = os.path.dirname(__file__)
    for folder in (package, os.path.join(package, "suites")):
        sys.path_importer_cache[folder] = FileFinder(folder, (_Loader, [".py"]))
