//! Runs and times the variants of a comparison.
