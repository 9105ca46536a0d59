"""What a plan waits for memory, beyond a copy. `Nest.cycles` counts only its instructions."""

from __future__ import annotations

from collections.abc import Sequence

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import PADDING_ROW, SIDES, Box, Side, crowding, offsets
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest
from jaxpack.lowering.thrashing import is_thrashing


def cycles_with_stalls(nests: Sequence[Nest], cpu: Cpu) -> float:
    cycles = sum(nest.cycles() + _store_stalls(nest, cpu) for nest in nests)
    # From memory, a relay's reads are no faster.
    is_cached = sum(nest.moved for nest in nests) <= tuning.LARGEST_CACHED_RESULT
    return cycles + sum(map(_load_stalls, nests)) if cpu.is_older_amd and is_cached else cycles


def _load_stalls(nest: Nest) -> float:
    if nest.legs:
        return nest.blocks * sum(map(_load_stalls, nest.legs[: nest.block.width]))
    return tuning.EVICTED_READ_CYCLES * nest.moved * _has_crowded_reads(nest.block)


def _has_crowded_reads(block: Block) -> bool:
    """Whether a network loses the lines that it has half read. Runs would read them whole."""
    if not block.is_network or block.is_staged:
        return False
    read, written = (crowding(block.places(side)) for side in SIDES)
    reads_parts = block.kind is Kind.DEINTERLEAVE or block.length % tuning.CACHE_LINE > 0
    if reads_parts and read > tuning.MOST_CROWDED_ROWS:
        return True
    crowds_both = read > tuning.MOST_CROWDED_PIECES and written > tuning.CACHE_WAYS
    return crowds_both and block.kind is Kind.INTERLEAVE


def _store_stalls(nest: Nest, cpu: Cpu) -> float:
    """Crowded stores add cycles, and streamed ones save some."""
    block = nest.block
    if nest.legs:
        return nest.blocks * sum(_store_stalls(leg, cpu) for leg in nest.legs[block.width :])
    if block.is_streamed:
        return -tuning.STREAMING_GAIN * nest.moved
    is_slow = is_thrashing(block, cpu) or (cpu.is_amd and _has_crowded_runs(nest))
    is_slow |= cpu.is_older_amd and _pads_crowded_columns(block)
    return tuning.THRASHING_BYTE_CYCLES * nest.moved * is_slow


def _pads_crowded_columns(block: Block) -> bool:
    """On Zen 3, tall ones are faster padded in a relay, which a zip can then drain."""
    pads = block.kind is Kind.INTERLEAVE and PADDING_ROW in block.rows
    is_tall = len(block.rows) * block.width > tuning.CROWDED_COLUMN
    return pads and is_tall and crowding(block.pieces) >= tuning.MOST_CROWDED_PIECES


def _has_crowded_runs(nest: Nest) -> bool:
    """A relay's drain has them if its tile could not grow along the result."""
    block, inner = nest.block, nest.loops[0]
    if block.kind is not Kind.RUN or block.length + block.tail > tuning.LONG_RUN:
        return False
    first = inner._replace(size=min(inner.size, tuning.CACHE_SETS))
    return crowding(offsets([first], "write")) > tuning.MOST_CROWDED_PIECES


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
