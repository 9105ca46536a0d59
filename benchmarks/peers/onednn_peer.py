"""oneDNN's reorder, into a fresh result and into a reused one."""

from __future__ import annotations

import contextlib
import functools
import string
import timeit

import numpy as np

from benchmarks.cases import Case
from benchmarks.peers import onednn
from benchmarks.peers.contender import Contender

onednn.library()

# For each width, data types and how many make an element. The fastest is used,
# because oneDNN has fast code for some types on some CPUs only.
_STAND_INS = {
    1: [("u8", 1)],
    2: [("bf16", 1), ("f16", 1), ("u8", 2)],
    4: [("f32", 1)],
    8: [("f32", 2)],
}


def contenders(case: Case, x: np.ndarray, y: np.ndarray, threads: int) -> dict[str, Contender]:
    pairs = []
    for data_type, parts in _STAND_INS[case.width]:
        with contextlib.suppress(NotImplementedError):
            pairs.append(_reorders(case, data_type, parts))
    pack, unpack = (
        min(candidates, key=lambda r: min(timeit.repeat(lambda: r(operand), number=1, repeat=2)))  # noqa: B023
        for candidates, operand in zip(zip(*pairs, strict=True), (x, y), strict=True)
    )
    return {
        "oneDNN": Contender(functools.partial(pack, x), functools.partial(unpack, y)),
        "oneDNN reused": Contender(
            functools.partial(pack, x, pack(x)), functools.partial(unpack, y, unpack(y))
        ),
    }


def _reorders(case: Case, data_type: str, parts: int) -> tuple[onednn.Reorder, onednn.Reorder]:
    shape, order = list(case.shape), list(case.outer_order)
    tiles = [(dim, tile) for dim, tile in zip(case.pos, case.tiles, strict=True) if tile > 1]
    if parts > 1:
        tiles.append((len(shape), parts))
        order.append(len(shape))
        shape.append(parts)
    # A lone tile of a whole dimension is just that dimension, which oneDNN prefers.
    if len(tiles) == 1 and tiles[0][1] == shape[tiles[0][0]]:
        order.append(order.pop(order.index(tiles.pop()[0])))
    letters = string.ascii_lowercase[: len(shape)]
    tag = "".join(letters[dim].upper() if dim in dict(tiles) else letters[dim] for dim in order)
    tag += "".join(f"{tile}{letters[dim]}" for dim, tile in tiles)
    plain, blocked = (onednn.descriptor(shape, data_type, each) for each in (letters, tag))
    return onednn.Reorder(plain, blocked), onednn.Reorder(blocked, plain)
