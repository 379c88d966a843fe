"""Runs a script inside `tare.profile()`: `inside.py SAVED SCRIPT [WORD ...]`."""

import os
import runpy
import sys

import tare

if __name__ == "__main__":
    saved, sys.argv = sys.argv[1], sys.argv[2:]
    sys.path[0] = os.path.dirname(sys.argv[0])
    profile, owner = tare.profile(), os.getpid()
    try:
        with profile:
            runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        # A forked child may leave through here too.
        if os.getpid() == owner:
            profile.save(saved)
