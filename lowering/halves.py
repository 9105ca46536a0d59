"""Plans that stream half of their result, so that the operand and the rest fit the L3 cache."""

from __future__ import annotations

from collections.abc import Sequence

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.drains import drained_nests
from jaxpack.lowering.nests import Nest, in_step
from jaxpack.lowering.streaming import UNCACHED


def half_streamed_nests(
    parts: Sequence[Box], width: int, packs: bool, cpu: Cpu
) -> list[Nest] | None:
    """All nests of these boxes, if the largest streams quickly and without a relay."""
    bulk = max(parts, key=Box.points)
    halves = not bulk.is_fill and _halves(boxes.merged(bulk))
    if not halves:
        return None
    streamed = drained_nests(halves[0], width, packs, cpu, UNCACHED)
    if not _streams_quickly(streamed[0]):
        return None
    rest = [halves[1], *(box for box in parts if box is not bulk)]
    cached = [nest for box in rest for nest in drained_nests(box, width, packs, cpu, 0)]
    # Each half keeps its own order of loops. A task moves a part of both, so the two kinds of
    # store overlap.
    return [*in_step(streamed), *in_step(cached)]


def _streams_quickly(nest: Nest) -> bool:
    is_slow = nest.block.kind is Kind.PERMUTE and nest.cycles() > tuning.SLOW_HALF * nest.moved
    return nest.block.is_streamed and not is_slow


def _halves(box: Box) -> tuple[Box, Box] | None:
    """Cuts the loop that leaves the longest stretches on both sides."""
    whole = (loop for loop in box.loops if not loop.padding)
    cut = max(whole, key=lambda loop: loop.size * min(loop.read, loop.write), default=None)
    if cut is None:
        return None
    share = 1 << max(0, (cut.size // tuning.HALVING_SHARES).bit_length() - 1)
    carving = Carving(box)
    carving.leave_over(cut, cut.size - cut.size // 2 // share * share)
    return box._replace(loops=tuple(carving.free)), carving.leftovers[0]
