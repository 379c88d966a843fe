"""Greets a guest. With no argument, it is started for each of several, as by a shell's loop."""

import subprocess
import sys

if len(sys.argv) > 1:
    import typer

    def greet(name: str) -> None:
        print("Hello,", name)

    typer.run(greet)
else:
    for number in range(14):
        subprocess.check_call([sys.executable, __file__, f"guest{number}"])
