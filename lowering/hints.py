"""What a nest prefetches, and how else the kernel should treat the caches.

None of this changes a result.
"""

from __future__ import annotations

import enum

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import Side
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.nests import Nest


class Hint(enum.IntFlag):
    """`Read` in `kernels/plan.cc` has the same bits.

    NEAR: prefetch reads into the L1 cache, not the L2.
    FEW_ROWS: store to no more rows at once than a cache set holds, even in whole lines.
    FAR_WRITES: prefetch writes into the L2 cache, not the L1.
    READS, WRITES: prefetch that side.
    STREAMS: write whole lines past the caches, if they are aligned and the kernel can.
    STAGED: move a deinterleave in two halves, as `kernels/staged.h` does.

    Gathers, shuffles, streams and AVX2's staged squares ignore the first three. A zip heeds NEAR
    only if it streams, and a permute or another staged network only if it does not.
    """

    NEAR = 1
    FEW_ROWS = 2
    FAR_WRITES = 4
    READS = 8
    WRITES = 16
    STREAMS = 32
    STAGED = 64


def prefetched_sides(block: Block, moved: int, cpu: Cpu, is_relayed: bool) -> Hint:
    """For a plan that moves `moved` bytes in all."""
    if moved <= (tuning.NEWER_AMD_L2_CACHE if cpu.is_newer_amd else tuning.L2_CACHE):
        return Hint(0)
    has_tiny_runs = block.kind is Kind.GATHER and block.length < LANE // 2
    is_busy = block.is_staged or (
        cpu.is_older_amd and (block.is_network or has_tiny_runs or is_relayed)
    )
    if is_busy and moved <= tuning.SURELY_CACHED:
        return Hint(0)  # It is short of instructions, not of lines.
    # A relay's stores come all at once, with no work to hide their misses.
    is_exposed = is_relayed and cpu.amd_family >= ZEN_5
    if moved <= (tuning.SURELY_CACHED if is_exposed else tuning.LARGEST_CACHED_RESULT):
        if cpu.is_amd:
            return Hint.READS
        if cpu.is_newer_intel:  # Its own prefetchers keep up with such reads.
            return Hint.WRITES
    return Hint.READS | Hint.WRITES


def hints_for(block: Block, is_leg: bool, cpu: Cpu) -> Hint:
    if not cpu.is_amd:
        return Hint(0)
    hints = Hint(Hint.STREAMS * block.streams | Hint.STAGED * block.is_staged)
    # A leg prefetches a whole tile ahead, which would push its scratch buffer out of the L1 cache.
    is_near = cpu.amd_family >= ZEN_5 and not is_leg
    if not (is_near and _stays_in_cache(block, "write")) or block.is_streamed:
        hints |= Hint.FAR_WRITES
    if _stays_in_cache(block, "read"):
        hints |= Hint.FEW_ROWS
        if is_near or (block.kind is Kind.PERMUTE and not is_leg):
            hints |= Hint.NEAR
    return hints


def _stays_in_cache(block: Block, side: Side) -> bool:
    return boxes.crowding(block.places(side)) <= tuning.CACHE_WAYS


def prefetch_leap(nest: Nest, moved: int, cpu: Cpu) -> tuple[int, int]:
    """Where the block to prefetch is: the index of a loop, and how many steps along it.

    Past that loop's end, the kernel counts on from where the loop starts again.
    """
    if _sweeps_across_rows(nest, cpu):
        along = nest.loops[1]
        leap = max(1, 2 * tuning.CACHE_LINE // min(along.read, along.write))
        return 1, min(leap, along.size - 1)
    steps = -(-_prefetch_distance(nest, moved, cpu) // nest.block_bytes)
    for level, loop in enumerate(nest.loops):
        # A smaller move would name a cache line that is already in use.
        stride = max(1, min(loop.read or loop.write, loop.write))
        leap = max(steps, -(-2 * tuning.CACHE_LINE // stride))
        if loop.size >= leap * tuning.FEWEST_LEAPS:
            return level, leap
        steps = -(-steps // loop.size)
    return 0, 0


def _prefetch_distance(nest: Nest, moved: int, cpu: Cpu) -> int:
    if nest.block.is_zip and not cpu.has_avx512:
        return tuning.ZIP_PREFETCH_DISTANCE
    if moved > tuning.LARGEST_CACHED_RESULT:
        if cpu.is_older_amd and not nest.block.is_streamed:
            return tuning.OLDER_AMD_MEMORY_PREFETCH_DISTANCE
        return tuning.MEMORY_PREFETCH_DISTANCE
    is_fast = nest.block.is_long_run and cpu.amd_family >= ZEN_5
    return tuning.FAST_PREFETCH_DISTANCE if is_fast else tuning.PREFETCH_DISTANCE


def _sweeps_across_rows(nest: Nest, cpu: Cpu) -> bool:
    """Whether each step finds new rows on one side, and prefetches should follow those."""
    block, (inner, *outer) = nest.block, nest.loops
    if not outer or block.streams or block.kind is not Kind.PERMUTE or not cpu.is_amd:
        return False
    reads_across = inner.read > nest.block_bytes and outer[0].read <= tuning.CACHE_LINE
    has_many_rows = len(block.rows) * inner.size >= tuning.UNFOLLOWED_ROWS
    return reads_across and has_many_rows and outer[0].size > tuning.FEWEST_LEAPS
