"""What a plan waits for memory, beyond a copy. `Nest.cycles` counts only its instructions."""

from __future__ import annotations

from collections.abc import Sequence

from jaxpack.lowering import tuning
from jaxpack.lowering.boxes import Box, Side
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest
from jaxpack.lowering.thrashing import (
    has_crowded_reads,
    has_crowded_runs,
    is_thrashing,
    pads_crowded_columns,
)


def cycles_with_stalls(nests: Sequence[Nest], cpu: Cpu) -> float:
    cycles = sum(nest.cycles() + _store_stalls(nest, cpu) for nest in nests)
    # From memory, a relay's reads are no faster.
    is_cached = sum(nest.moved for nest in nests) <= tuning.LARGEST_CACHED_RESULT
    return cycles + sum(map(_load_stalls, nests)) if cpu.is_older_amd and is_cached else cycles


def _load_stalls(nest: Nest) -> float:
    if nest.legs:
        return nest.blocks * sum(map(_load_stalls, nest.legs[: nest.block.width]))
    return tuning.EVICTED_READ_CYCLES * nest.moved * has_crowded_reads(nest.block)


def _store_stalls(nest: Nest, cpu: Cpu) -> float:
    """Crowded stores add cycles, and streamed ones save some."""
    block = nest.block
    if nest.legs:
        return nest.blocks * sum(_store_stalls(leg, cpu) for leg in nest.legs[block.width :])
    if block.is_streamed:
        return -tuning.STREAMING_GAIN * nest.moved
    is_slow = is_thrashing(block, cpu) or (cpu.is_amd and has_crowded_runs(nest))
    is_slow |= cpu.is_older_amd and pads_crowded_columns(block)
    return tuning.THRASHING_BYTE_CYCLES * nest.moved * is_slow


def sharing_stalls(box: Box, width: int) -> float:
    """For the cache lines that a box uses only in part, and that other boxes visit again."""
    sides: list[Side] = ["write"] if box.is_fill else ["read", "write"]
    # Padding counts in the points, but takes no room in the source.
    shared = (max(0, _visited_bytes(box, side, width) - width * box.points()) for side in sides)
    return tuning.SHARED_BYTE_CYCLES * sum(shared)


def _visited_bytes(box: Box, side: Side, width: int) -> int:
    """About how many bytes the lines hold that the box touches on `side`."""
    span, count = width, 1
    for stride, size in sorted((getattr(loop, side), loop.size) for loop in box.loops):
        if stride < span + tuning.CACHE_LINE:
            span += stride * (size - 1)
        else:
            count *= size
    return count * (span + tuning.CACHE_LINE - 1)
