"""What the planner knows of the CPU. A plan made for one CPU is right on any other."""

from __future__ import annotations

from typing import NamedTuple


class Cpu(NamedTuple):
    """The features that change a plan. `Cpu()` has none.

    Attributes:
      narrowest_permute: The fewest bytes that a permute block can move as a unit, or 0
        if there is no instruction for such blocks.
      is_amd: Such cores gain from streaming stores beyond their L3 cache, and suffer more
        from crowded ones. Zen 4 loses up to 60% by prefetching for writes. On Intel's
        Skylake, streaming is up to 40% slower.
    """

    narrowest_permute: int = 0
    is_amd: bool = False
