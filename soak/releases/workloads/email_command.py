"""Checks an address's syntax. With no argument, it is started for each of several, as by a shell's loop."""

import subprocess
import sys

if len(sys.argv) > 1:
    from email_validator import validate_email

    print(validate_email(sys.argv[1], check_deliverability=False).domain)
else:
    for number in range(18):
        subprocess.check_call([sys.executable, __file__, f"user{number}@example.org"])
