"""Real projects' own benchmark suites, under `tare check` and under their own runners."""
