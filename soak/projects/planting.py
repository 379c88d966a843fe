"""Makes a function slower: as it returns, a guard waits for a fifth of the time that it took."""

import textwrap
from pathlib import Path

PYTHON = """
import time as _time
class _Lag:
    def __init__(self): self.start = _time.perf_counter()
    def __del__(self):
        end = self.start + 1.2 * (_time.perf_counter() - self.start)
        while _time.perf_counter() < end: pass
"""
RUST = """
extern crate std;
struct Lag(std::time::Instant);
impl Drop for Lag {
    fn drop(&mut self) { let all = self.0.elapsed().mul_f64(1.2); while self.0.elapsed() < all {} }
}
"""
CPP = """#include <chrono>
struct Lag {
    using Clock = std::chrono::steady_clock;
    Clock::time_point start = Clock::now();
    ~Lag() { auto end = start + (Clock::now() - start) * 6 / 5; while (Clock::now() < end) {} }
};
"""
# What goes before the file, into the function, and after the file.
GUARDS = {
    ".py": ("", "_lag = _Lag()", PYTHON),
    ".rs": ("", "let _lag = Lag(std::time::Instant::now());", RUST),
    ".cc": (CPP, "Lag lag;", ""),
}


def plant(path: Path, statement: str) -> None:
    """Puts the guard above the first lines that begin with this text, indentation included."""
    (first, guard, last), source = GUARDS[path.suffix], path.read_text()
    before, found, after = source.partition("\n" + statement)
    if not found:
        raise ValueError(f"{path} has no line {statement!r}")
    indent = statement.removesuffix(statement.lstrip())
    path.write_text(f"{first}{before}\n{textwrap.indent(guard, indent)}{found}{after}{last}")
