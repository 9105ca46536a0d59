"""Shows what `jaxpack.optimize` does to a model: its report, and the time it saves."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from paired_timing import milliseconds

import jaxpack


def show(model: Callable[..., jax.Array], *args: Any) -> None:
    optimized = jaxpack.optimize(model)
    print(optimized.report(*args))
    before, after = jax.jit(model), jax.jit(optimized)
    np.testing.assert_allclose(after(*args), before(*args), rtol=1e-3, atol=1e-3)
    slow, fast = milliseconds(lambda: before(*args), lambda: after(*args))
    print(f"time: {slow:.2f} ms before, {fast:.2f} ms after")
