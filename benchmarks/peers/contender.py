"""What a peer gives the benchmark."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Contender(NamedTuple):
    """Two calls that each finish their work, and how to see a result as an array."""

    pack: Callable[[], Any]
    unpack: Callable[[], Any]
    to_numpy: Callable[[Any], np.ndarray] = np.asarray


def as_integers(array: np.ndarray) -> np.ndarray:
    """The same bits in a dtype that every library has."""
    return array.view(f"int{8 * array.itemsize}")
