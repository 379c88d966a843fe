//! A measured comparison or benchmark.
