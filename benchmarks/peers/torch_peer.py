"""PyTorch: pad, permute, contiguous."""

from __future__ import annotations

import warnings

import numpy as np
import torch

from benchmarks.cases import Case
from benchmarks.peers.contender import Contender, as_integers


def contenders(case: Case, x: np.ndarray, y: np.ndarray, threads: int) -> dict[str, Contender]:
    torch.set_num_threads(threads)
    with warnings.catch_warnings(action="ignore"):  # The arrays are read-only, and only read.
        source, packed = (torch.from_numpy(as_integers(each)) for each in (x, y))
    padded, split, order = case.steps()
    widths = [
        w
        for full, size in zip(padded[::-1], case.shape[::-1], strict=True)
        for w in (0, full - size)
    ]
    inverse, real = np.argsort(order).tolist(), tuple(map(slice, case.shape))

    def pack() -> torch.Tensor:
        full = torch.nn.functional.pad(source, widths) if any(widths) else source
        return full.reshape(split).permute(order).contiguous()

    def unpack() -> torch.Tensor:
        return packed.permute(inverse).reshape(padded)[real].contiguous()

    return {"PyTorch": Contender(pack, unpack, torch.Tensor.numpy)}
