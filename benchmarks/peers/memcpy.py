"""The physical limit: `memcpy` of the packed array into a reused buffer, on every thread."""

from __future__ import annotations

import concurrent.futures
import ctypes
import functools
import itertools
from collections.abc import Callable

import numpy as np

_BYTES_PER_THREAD = 1 << 20  # Below this, handing work to a Python thread costs more than it saves.


def threaded_memcpy(array: np.ndarray, threads: int) -> Callable[[], np.ndarray]:
    result = np.empty_like(array)
    threads = max(1, min(threads, array.nbytes // _BYTES_PER_THREAD))
    cuts = np.linspace(0, array.nbytes, threads + 1).astype(int).tolist()
    parts = [
        (result.ctypes.data + start, array.ctypes.data + start, end - start)
        for start, end in itertools.pairwise(cuts)
    ]

    def copy() -> np.ndarray:
        others = [_pool().submit(ctypes.memmove, *part) for part in parts[1:]]
        ctypes.memmove(*parts[0])
        concurrent.futures.wait(others)
        return result

    return copy


@functools.cache
def _pool() -> concurrent.futures.ThreadPoolExecutor:
    return concurrent.futures.ThreadPoolExecutor()
