"""A profiler and benchmark tool whose own weight is not in the reading."""
