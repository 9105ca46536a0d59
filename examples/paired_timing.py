"""Timing two calls in turns, so that a change in the machine's speed hits both."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable

import jax


def milliseconds(*calls: Callable[[], jax.Array]) -> list[float]:
    """The median time of each call."""

    def seconds(call: Callable[[], jax.Array]) -> float:
        return timeit.timeit(lambda: call().block_until_ready(), number=2) / 2

    rounds = [list(map(seconds, calls)) for _ in range(15)]
    return [statistics.median(times) * 1e3 for times in zip(*rounds, strict=True)]
