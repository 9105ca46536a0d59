"""What the planner knows of the CPU. A plan made for one CPU is right on any other."""

from __future__ import annotations

from typing import NamedTuple


class Cpu(NamedTuple):
    """The default has neither feature.

    Attributes:
      narrowest_permute: The fewest bytes that a permute block can move as a unit, or 0
        if there is no instruction for such blocks.
      streams_well: Whether stores that bypass the caches beat ordinary ones on large arrays.
    """

    narrowest_permute: int = 0
    streams_well: bool = False
