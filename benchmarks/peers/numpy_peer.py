"""NumPy: pad, reshape, transpose, copy. It has one thread."""

from __future__ import annotations

import numpy as np

from benchmarks.cases import Case
from benchmarks.peers.contender import Contender, as_integers


def contenders(case: Case, x: np.ndarray, y: np.ndarray, threads: int) -> dict[str, Contender]:
    x, y = as_integers(x), as_integers(y)

    def owned(result: np.ndarray, operand: np.ndarray) -> np.ndarray:
        is_view = np.may_share_memory(result, operand)
        return result.copy() if is_view else np.ascontiguousarray(result)

    return {
        "NumPy": Contender(
            lambda: owned(case.pack_by_hand(x, np), x), lambda: owned(case.unpack_by_hand(y), y)
        )
    }
