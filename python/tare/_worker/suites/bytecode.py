"""Keeps compiled modules from one worker to the next where Python does not.

That is so under PYTHONDONTWRITEBYTECODE, as in many containers, and in read-only environments.
"""

import contextlib
import marshal
import os
import sys
from importlib.machinery import SourceFileLoader
from importlib.util import source_hash
from typing import Any

# Beside the unpacked worker, and so removed with it.
_FOLDER = os.path.join(os.path.dirname(__file__), "compiled")


def keep() -> None:
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, data: Any, path: Any, *args: Any, **kwargs: Any) -> Any:
        # Other loaders may rewrite the code.
        if type(loader) is not SourceFileLoader or not isinstance(data, bytes) or kwargs:
            return compile_source(loader, data, path, *args, **kwargs)
        kept = os.path.join(_FOLDER, source_hash(b"%d%b\0%b" % (level, os.fsencode(path), data)).hex())
        with contextlib.suppress(OSError), open(kept, "rb") as file:
            return marshal.loads(file.read())
        code = compile_source(loader, data, path, *args)
        with contextlib.suppress(OSError):
            os.makedirs(_FOLDER, exist_ok=True)
            # The other side's worker may be reading it.
            with open(f"{kept}.{os.getpid()}", "wb") as draft:
                draft.write(marshal.dumps(code))
            os.replace(draft.name, kept)
        return code

    level = sys.flags.optimize
    SourceFileLoader.source_to_code = source_to_code  # type: ignore[method-assign,assignment]
