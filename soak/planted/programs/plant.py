"""What the programs share. Each has a cause on the line marked so, unless it runs as its twin."""

import os

PLANTED = os.environ["PLANTED"] == "1"
# Of a backend for the program, or for the program itself to serve on.
PORT = int(os.environ["PORT"])


def work(milliseconds: float) -> int:
    """Roughly so much useful work, which no cure removes."""
    return sum(number * number & 7 for number in range(int(milliseconds * 15_000)))
