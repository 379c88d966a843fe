//! Comparisons as text, Markdown, JSON and hyperfine's exports.
