"""Reads a JSON profile, and prints the costliest lines of wfdb with all that they call."""

import json
import sys
from pathlib import Path

profile = json.load(sys.stdin)
sites = [
    site for site in profile["sites"] if "/wfdb/" in (site["file"] or "") and site["function"] != "<module>"
]
for site in sorted(sites, key=lambda site: -site["total_cpu_s"])[:5]:
    place = f"{Path(site['file']).name}:{site['line']}"
    print(f"{site['total_cpu_s'] / profile['cpu_s']:4.0%}  {place:16}  {(site['expression'] or '')[:70]}")
