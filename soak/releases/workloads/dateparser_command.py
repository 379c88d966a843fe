"""Prints a date's weekday. With no argument, it is started for each of several, as by a shell's loop."""

import subprocess
import sys

if len(sys.argv) > 1:
    import dateparser

    print(dateparser.parse(sys.argv[1], languages=["en"]).strftime("%A"))
else:
    for year in range(2020, 2027):
        subprocess.check_call([sys.executable, __file__, f"4 July {year}"])
