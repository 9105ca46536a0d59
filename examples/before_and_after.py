"""Shows what `jaxpack.optimize` does to a model: its report, and the time it saves."""

from __future__ import annotations

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxpack


def show(model: Callable[..., jax.Array], *args: Any) -> None:
    optimized = jaxpack.optimize(model)
    print(optimized.report(*args))
    before, after = jax.jit(model), jax.jit(optimized)
    np.testing.assert_allclose(after(*args), before(*args), rtol=1e-3, atol=1e-3)

    def seconds(function: Callable[..., jax.Array]) -> float:
        return timeit.timeit(lambda: function(*args).block_until_ready(), number=2) / 2

    rounds = [(seconds(before), seconds(after)) for _ in range(15)]
    slow, fast = (statistics.median(times) * 1e3 for times in zip(*rounds, strict=True))
    print(f"time: {slow:.2f} ms before, {fast:.2f} ms after")
