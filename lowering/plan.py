"""The copy plan: a layout's nests, encoded for the kernel."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.drains import drained_nests
from jaxpack.lowering.halves import half_streamed_nests
from jaxpack.lowering.hints import Hint, hints_for, prefetch_leap, prefetched_sides
from jaxpack.lowering.nests import Nest, in_step, total_cycles
from jaxpack.lowering.row_shuffles import row_shuffles
from jaxpack.lowering.section_lists import faster_lists
from jaxpack.lowering.section_relays import faster_sections
from jaxpack.lowering.stalls import cycles_with_stalls, sharing_stalls
from jaxpack.lowering.streaming import UNCACHED, may_race, repays_streaming, repays_streaming_half

_FORMAT = 2  # kFormat in kernels/plan.cc.


def call_attributes(layout: Layout, width: int, packs: bool, cpu: Cpu) -> dict[str, Any]:
    """The plan, and at times another. Each attribute that the handler looks up costs time.

    One is for a result in pages that nothing has touched. The system clears those through the
    cache, and Intel's cores then lose by streaming. The other is a rival that streams, which the
    handler takes while it is faster.
    """

    def encoded(found: Iterable[Nest]) -> np.ndarray:
        return _encoded(found, layout, width, packs, cpu)

    usual = nests(layout, width, packs, cpu, True)
    attributes: dict[str, Any] = {"plan": encoded(usual)}
    share = _streamed_share(usual)
    if cpu.is_newer_intel and share > 0:
        attributes["fresh_plan"] = encoded(nests(layout, width, packs, cpu, False))
    if share < tuning.MOSTLY_STREAMED and may_race(bytes_touched(layout, width), cpu):
        streamed = streaming_nests(layout, width, packs, cpu)
        if _streamed_share(streamed) >= tuning.MOSTLY_STREAMED:
            attributes["rival_plan"] = encoded(streamed)
            attributes["handicap"] = np.float64(tuning.RIVAL_HANDICAP)
    return attributes


def _streamed_share(found: Sequence[Nest]) -> float:
    streamed = (n for n in found if any(leg.block.is_streamed for leg in (n, *n.legs)))
    return sum(nest.moved for nest in streamed) / max(1, sum(nest.moved for nest in found))


def _encoded(
    found: Iterable[Nest], layout: Layout, width: int, packs: bool, cpu: Cpu
) -> np.ndarray:
    """The words that `kernels/plan.cc` parses, for elements of `width` bytes."""
    result = width * math.prod(layout.packed_shape if packs else layout.shape)
    moved = width * math.prod(layout.packed_shape)
    workers, tasks = moved // tuning.BYTES_PER_WORKER, moved // tuning.TASK
    words = [_FORMAT, workers, tasks, result >= tuning.HUGE_PAGES]
    for nest in found:
        words += _words(nest, moved, cpu)
    return np.array(words, np.int64)


def bytes_touched(layout: Layout, width: int) -> int:
    """The operand and the result together."""
    return int(width * (math.prod(layout.shape) + math.prod(layout.packed_shape)))


def cycles_per_element(layout: Layout, width: int, packs: bool, cpu: Cpu) -> float:
    """Without any relay for streaming, which saves more waiting than it adds work."""
    cycles = total_cycles(nests(layout, width, packs, cpu, False))
    return cycles / math.prod(layout.packed_shape if packs else layout.shape)


@functools.lru_cache(maxsize=1024)
def nests(
    layout: Layout, width: int, packs: bool, cpu: Cpu, may_stream: bool = True
) -> tuple[Nest, ...]:
    if 0 in layout.packed_shape:
        return ()
    footprint = bytes_touched(layout, width) if may_stream else 0
    if not may_stream or repays_streaming(footprint, cpu):
        return _planned(layout, width, packs, cpu, footprint)
    halved = repays_streaming_half(footprint, cpu) and half_streamed_nests(
        _boxes(layout, width, packs), width, packs, cpu
    )
    return tuple(halved or nests(layout, width, packs, cpu, False))


@functools.lru_cache(maxsize=1024)
def streaming_nests(layout: Layout, width: int, packs: bool, cpu: Cpu) -> tuple[Nest, ...]:
    """As if none of the result's lines lay in the L3 cache."""
    return _planned(layout, width, packs, cpu, UNCACHED)


def _planned(
    layout: Layout, width: int, packs: bool, cpu: Cpu, footprint: float
) -> tuple[Nest, ...]:
    moved = width * math.prod(layout.packed_shape)
    parts = _boxes(layout, width, packs)
    found = [n for box in reversed(parts) for n in drained_nests(box, width, packs, cpu, footprint)]
    if moved >= tuning.RELAY:
        sharing = sum(sharing_stalls(box, width) for box in parts)
        cycles = cycles_with_stalls(found, cpu) + sharing
        found = faster_sections(layout, width, packs, cpu, cycles) or found
        found = faster_lists(layout, width, packs, cpu, found, sharing) or found
        shuffles = row_shuffles(layout, width, packs, cpu)
        if shuffles and total_cycles(shuffles) * tuning.ROW_SHUFFLE_COST < total_cycles(found):
            found = shuffles
    return tuple(in_step(found))


def _boxes(layout: Layout, width: int, packs: bool) -> list[boxes.Box]:
    return list((boxes.pack_boxes if packs else boxes.unpack_boxes)(layout, width))


def _words(nest: Nest, moved: int, cpu: Cpu, is_leg: bool = False) -> Iterator[int]:
    block = nest.block
    prefetched = prefetched_sides(block, moved, cpu, is_leg or bool(nest.legs))
    # A leg prefetches by its relay's leap.
    level, leap = prefetch_leap(nest, moved, cpu) if prefetched and not is_leg else (0, 0)
    side_of_lines = Hint.WRITES if block.kind is Kind.INTERLEAVE else Hint.READS
    yield from (block.kind, block.width, block.length, block.tail)
    yield from (hints_for(block, is_leg, cpu) | prefetched, nest.read, nest.write)
    yield from (len(nest.loops) - 1 - level, leap)
    for table in (block.rows, block.pieces, block.lines if side_of_lines in prefetched else ()):
        yield from (len(table), *table)
    if block.kind is Kind.PERMUTE:
        yield from (len(block.indices), *block.indices)
    yield from (len(nest.loops), *(word for loop in nest.loops[::-1] for word in loop[:3]))
    for leg in nest.legs:
        yield from _words(leg, moved, cpu, is_leg=True)
