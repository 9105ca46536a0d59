"""What a nest prefetches, and how else the kernel should treat the caches.

None of this changes a result.
"""

from __future__ import annotations

import enum

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block
from jaxpack.lowering.boxes import Side
from jaxpack.lowering.cpu import ZEN_5, Cpu


class Hint(enum.IntFlag):
    """`Read` in `kernels/plan.cc` has the same bits.

    NEAR: prefetch reads into the L1 cache, not the L2.
    FEW_ROWS: store to no more rows at once than a cache set holds, even in whole lines.
    FAR_WRITES: prefetch writes into the L2 cache, not the L1.

    Gathers, shuffles and streams ignore them.
    """

    NEAR = 1
    FEW_ROWS = 2
    FAR_WRITES = 4


def prefetched_sides(moved: int, cpu: Cpu) -> tuple[Side, ...]:
    """For a plan that moves `moved` bytes in all."""
    if moved <= tuning.L2_CACHE:
        return ()
    if moved <= tuning.LARGEST_CACHED_RESULT:
        if cpu.is_amd:
            return ("read",)
        if cpu.narrowest_permute == 1:  # From Ice Lake, the hardware keeps up with such reads.
            return ("write",)
    return ("read", "write")


def hints_for(block: Block, is_leg: bool, cpu: Cpu) -> Hint:
    if not cpu.is_amd:
        return Hint(0)
    hints = Hint.FAR_WRITES
    # The others need the lines that are read to stay in the L1 cache for a while.
    if boxes.crowding(block.places("read")) <= tuning.CACHE_WAYS:
        hints |= Hint.FEW_ROWS
        # A leg prefetches a whole tile ahead, which would push out the scratch buffer.
        if cpu.amd_family >= ZEN_5 and not is_leg:
            hints |= Hint.NEAR
    return hints
