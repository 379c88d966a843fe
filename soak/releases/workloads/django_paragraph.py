"""Renders a plain-text mail that quotes a log without line breaks."""

import sys

from django.conf import settings
from django.template import Context, Engine

words = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000
settings.configure(USE_I18N=False)
template = Engine(autoescape=False).from_string("Your job failed:\n\n{{ log|wordwrap:40 }}\n")
log = " ".join(f"step-{number}" for number in range(words))
print(template.render(Context({"log": log})).count("\n"))
