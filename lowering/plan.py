"""The copy plan: a layout as loop nests around blocks, encoded for the kernel."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind, choose_block
from jaxpack.lowering.boxes import Loop
from jaxpack.lowering.carving import Carving, Side

_FORMAT = 1  # kFormat in kernels/plan.cc.


@dataclasses.dataclass(frozen=True)
class Nest:
    block: Block
    read: int
    write: int
    loops: tuple[Loop, ...]  # Innermost first.
    ahead: tuple[int, int]  # Prefetch distances, to read and to write.


def encoded_plan(layout: Layout, width: int, packs: bool) -> np.ndarray:
    """The words that `kernels/plan.cc` parses, for elements of `width` bytes."""
    result = width * math.prod(layout.packed_shape if packs else layout.shape)
    moved = width * math.prod(layout.packed_shape)
    workers, tasks = moved // tuning.BYTES_PER_WORKER, moved // tuning.TASK
    words = [_FORMAT, workers, tasks, result >= tuning.HUGE_PAGES]
    for nest in nests(layout, width, packs):
        block = nest.block
        words += [block.kind, block.width, block.length, block.tail, block.staged]
        words += [nest.read, nest.write, *nest.ahead]
        for table in (block.rows, block.pieces, block.lines if moved > tuning.L2_CACHE else ()):
            words += [len(table), *table]
        words += [len(nest.loops), *(word for loop in nest.loops[::-1] for word in loop[:3])]
    return np.array(words, np.int64)


def cycles_per_element(layout: Layout, width: int, packs: bool) -> float:
    """A rough cost of the plan's loops and look-ups, which only tiny blocks notice."""
    cycles = 0
    for nest in nests(layout, width, packs):
        block = nest.block
        lookups = len(block.rows) if block.kind is Kind.SHUFFLE else 0
        is_network = block.kind in (Kind.INTERLEAVE, Kind.DEINTERLEAVE)
        each = tuning.NETWORK_CYCLES if is_network else tuning.BLOCK_CYCLES
        cycles += math.prod(loop.size for loop in nest.loops) * (
            each + tuning.LOOKUP_CYCLES * lookups
        )
    return cycles / math.prod(layout.packed_shape if packs else layout.shape)


@functools.lru_cache(maxsize=1024)
def nests(layout: Layout, width: int, packs: bool) -> tuple[Nest, ...]:
    return () if 0 in layout.packed_shape else tuple(_nests(layout, width, packs))


def _nests(layout: Layout, width: int, packs: bool) -> Iterator[Nest]:
    pending = list((boxes.pack_boxes if packs else boxes.unpack_boxes)(layout, width))
    while pending:
        box = boxes.merged(pending.pop())
        chosen = choose_block(box, width, packs)
        if chosen is None:
            pending += boxes.without_padded_loop(box, writes_padding=packs)
            continue
        block, carving = chosen
        block_bytes = width * math.prod(loop.size for loop in carving.taken)
        loops = _order_loops(carving, width) or [Loop(1, 0, 0)]
        pending += carving.leftovers
        yield Nest(block, box.read, box.write, tuple(loops), _ahead(loops, block_bytes))


def _order_loops(carving: Carving, width: int) -> list[Loop]:
    """Inner loops lengthen the shorter of the two streams; the rest follow the writes."""
    in_block = len(carving.taken)
    growing: list[Side] = [] if carving.box.is_fill else ["write", "read"]
    while growing:
        side = min(growing, key=lambda side: carving.span(side, width))
        span = carving.span(side, width)
        room = tuning.CACHE_TILE // (width * math.prod(loop.size for loop in carving.taken))
        steps = min(room, tuning.STREAM // span)
        loop = carving.next_loop(side, span)
        if loop is None or steps < 2:
            growing.remove(side)
        else:
            carving.take(loop, steps, side)
    return _in_write_order(carving.taken[in_block:]) + _in_write_order(carving.free)


def _in_write_order(loops: Sequence[Loop]) -> list[Loop]:
    return list(boxes.merged(boxes.Box(0, 0, tuple(loops))).loops)


def _ahead(loops: Sequence[Loop], block_bytes: int) -> tuple[int, int]:
    """The offsets of the block that runs about `PREFETCH_DISTANCE` bytes later."""
    steps = -(-tuning.PREFETCH_DISTANCE // block_bytes)
    for loop in loops:
        # A smaller move would name a cache line that is already in use.
        stride = max(1, min(loop.read or loop.write, loop.write))
        leap = max(steps, -(-2 * tuning.CACHE_LINE // stride))
        if 2 * leap <= loop.size:
            return leap * loop.read, leap * loop.write
        steps = -(-steps // loop.size)
    return 0, 0
