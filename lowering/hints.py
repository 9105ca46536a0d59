"""What a nest prefetches, and how else the kernel should treat the caches.

None of this changes a result.
"""

from __future__ import annotations

import enum

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Side
from jaxpack.lowering.cpu import Cpu


class Hint(enum.IntFlag):
    """`Read` in `kernels/plan.cc` has the same bits.

    NEAR: prefetch reads into the L1 cache, not the L2.
    FEW_ROWS: store to no more rows at once than a cache set holds, even in whole lines.
    """

    NEAR = 1
    FEW_ROWS = 2


def prefetched_sides(block: Block, is_leg: bool, moved: int, cpu: Cpu) -> tuple[Side, ...]:
    """For a block of a plan that moves `moved` bytes in all."""
    if moved <= tuning.L2_CACHE:
        return ()
    # The permutes of a relay store to its scratch buffer, which is in cache.
    is_masked = not is_leg and block.kind is Kind.PERMUTE and block.length < tuning.CACHE_LINE
    if cpu.is_amd and not (is_masked and moved >= tuning.SMALLEST_PREFETCHED_MASKS):
        return ("read",)
    return ("read", "write")


def hints_for(block: Block, is_leg: bool, cpu: Cpu) -> Hint:
    # Both hints need the lines that are read to stay in the L1 cache for a while.
    if not cpu.is_amd or boxes.crowding(block.places("read")) > tuning.CACHE_WAYS:
        return Hint(0)
    # A leg prefetches a whole tile ahead, which would push out the scratch buffer.
    return Hint.FEW_ROWS if is_leg else Hint.FEW_ROWS | Hint.NEAR
