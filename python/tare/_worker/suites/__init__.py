"""Serves the benchmarks that a project wrote for pytest-benchmark, pytest-codspeed or asv, for `tare check`.

A framework's module finds its benchmarks and runs one inside its own set-up.
There it hands a `Case` to `serving`.
"""
