"""Slow releases of real packages, whose maintainers' fixes are known."""
