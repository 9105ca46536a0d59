"""The copy plan: a layout's nests, encoded for the kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.nests import Nest, total_cycles
from jaxpack.lowering.relays import fastest_nests

_FORMAT = 1  # kFormat in kernels/plan.cc.


def encoded_plan(layout: Layout, width: int, packs: bool) -> np.ndarray:
    """The words that `kernels/plan.cc` parses, for elements of `width` bytes."""
    result = width * math.prod(layout.packed_shape if packs else layout.shape)
    moved = width * math.prod(layout.packed_shape)
    workers, tasks = moved // tuning.BYTES_PER_WORKER, moved // tuning.TASK
    words = [_FORMAT, workers, tasks, result >= tuning.HUGE_PAGES]
    for nest in nests(layout, width, packs):
        words += _words(nest, prefetches=moved > tuning.L2_CACHE)
    return np.array(words, np.int64)


def cycles_per_element(layout: Layout, width: int, packs: bool) -> float:
    cycles = total_cycles(nests(layout, width, packs))
    return cycles / math.prod(layout.packed_shape if packs else layout.shape)


@functools.lru_cache(maxsize=1024)
def nests(layout: Layout, width: int, packs: bool) -> tuple[Nest, ...]:
    if 0 in layout.packed_shape:
        return ()
    parts = list((boxes.pack_boxes if packs else boxes.unpack_boxes)(layout, width))
    return tuple(nest for box in reversed(parts) for nest in fastest_nests(box, width, packs))


def _words(nest: Nest, prefetches: bool) -> Iterator[int]:
    block = nest.block
    yield from (block.kind, block.width, block.length, block.tail, block.staged)
    yield from (nest.read, nest.write, *nest.ahead)
    for table in (block.rows, block.pieces, block.lines if prefetches else ()):
        yield from (len(table), *table)
    yield from (len(nest.loops), *(word for loop in nest.loops[::-1] for word in loop[:3]))
    for leg in nest.legs:
        yield from _words(leg, prefetches)
