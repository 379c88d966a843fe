//! From timed rounds to a verdict.
