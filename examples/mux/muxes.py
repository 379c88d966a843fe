"""Three attempts at a faster `StochasticMux`. Its weights change only when a stream is replaced."""

from bisect import bisect_right
from typing import Any

import numpy as np
from pescador import StochasticMux  # type: ignore[import-untyped]


def cumulative(weights: Any) -> Any:
    """What `rng.choice` builds on every call, rounded the same way, before it takes one uniform draw."""
    sums = np.cumsum(weights)
    return sums / sums[-1]


class PrefetchMux(StochasticMux):  # type: ignore[misc]
    """Draws 64 indices at once. Those left over when the weights change are lost, so the stream differs."""

    drawn: list[int] | None = None

    def _replace_stream(self, idx: int) -> None:
        super()._replace_stream(idx)
        self.drawn = None

    def _next_sample_index(self) -> int:
        if not self.drawn:
            weights = self.stream_weights_ / self.weight_norm_
            self.drawn = self.rng.choice(self.n_active, 64, p=weights).tolist()
        return self.drawn.pop()


class CachedMux(StochasticMux):  # type: ignore[misc]
    """Keeps the cumulative weights between replacements."""

    bounds: Any = None

    def _replace_stream(self, idx: int) -> None:
        super()._replace_stream(idx)
        self.bounds = None

    def _next_sample_index(self) -> Any:
        if self.bounds is None:
            self.bounds = cumulative(self.stream_weights_ / self.weight_norm_)
        return self.bounds.searchsorted(self.rng.random_sample(), side="right")


class LeanMux(CachedMux):
    """Also searches a plain list, and asks whether any stream is left only after a replacement."""

    def _streamers_available(self) -> bool:
        if self.bounds is None:
            if not super()._streamers_available():
                return False
            self.bounds = cumulative(self.stream_weights_ / self.weight_norm_).tolist()
        return True

    def _next_sample_index(self) -> int:
        return bisect_right(self.bounds, self.rng.random_sample())
