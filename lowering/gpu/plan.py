"""The kernel's plan for a layout: its sections, and the cheapest walks over them."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.sections import choose_section
from jaxpack.lowering.gpu.sides import Sides
from jaxpack.lowering.gpu.units import in_units
from jaxpack.lowering.gpu.walks import Walk, digits, dot, walks

_ROW = tuning.BANK * tuning.BANKS


class Swizzle(NamedTuple):
    """Reorders each 128 bytes of shared memory, so that a column falls in several banks."""

    shift: int = 0
    mask: int = 0

    def __call__(self, address: Any) -> Any:
        return address ^ (address >> self.shift & self.mask) if self.mask else address


@dataclasses.dataclass(frozen=True)
class Plan:
    packs: bool
    unit: int
    counts: tuple[int, ...]  # The sections along each factor, in the result's order.
    source: Walk
    packed: Walk
    swizzle: Swizzle

    @property
    def shared_bytes(self) -> int:
        """A pack reads a place for each element, and only then replaces the padding."""
        sides = self.source.side, self.packed.side
        last = max(dot(side.shared, [span - 1 for span in side.spans]) for side in sides)
        last += self.source.side.grain - 1
        return (last * self.unit // _ROW + 1) * _ROW


def make_plan(layout: Layout, width: int, packs: bool) -> Plan:
    layout, unit = in_units(layout, width, tuning.WIDEST_ACCESS)
    order = layout.factors if packs else sorted(layout.factors)
    sides = Sides(layout, choose_section(layout, unit), order)
    options = (packs and _with_aligned_reads(sides, unit)) or [sides]
    return min((plan for each in options for plan in _plans(each, unit, packs)), key=cost)


def _with_aligned_reads(sides: Sides, unit: int) -> list[Sides]:
    """Ways to read rows that start at odd addresses in whole vectors, if those rows are long."""
    source, grain = sides.source(), tuning.WIDEST_ACCESS // unit
    if math.gcd(source.alignment * unit, tuning.WIDEST_ACCESS) > tuning.NARROW_READ:
        return []
    gaps = min(source.spans[-1] // grain // tuning.VECTORS_FOR_GAP, _ROW // tuning.WIDEST_ACCESS)
    return [sides._replace(grain=grain, gap=gap) for gap in range(gaps)]


def _plans(sides: Sides, unit: int, packs: bool) -> Iterator[Plan]:
    source = min(walks(sides.source(), unit), key=lambda walk: len(walk.steps))
    kept = max(source.vector * unit, tuning.BANK)  # The bytes that must stay together.
    shifts = range((_ROW // kept).bit_length() - 1, 12) if sides.gap == 0 else ()
    for packed in walks(sides.packed(source.side, packs), unit):
        for swizzle in (Swizzle(), *(Swizzle(shift, _ROW - kept) for shift in shifts)):
            yield Plan(packs, unit, sides.counts, source, packed, swizzle)


def cost(plan: Plan) -> float:
    """The cycles that a section's packed side takes of a multiprocessor."""
    walk, unit = plan.packed, plan.unit
    elements = np.arange(walk.threads * walk.vector).reshape(walk.threads, walk.vector)
    places = np.broadcast_to(dot(walk.side.shared, digits(elements, walk.box)), elements.shape)
    words = plan.swizzle(places * unit) // tuning.BANK
    lanes = min(tuning.WARP, _ROW // unit)  # A wide access is served in parts.
    turns = sum(
        np.bincount(np.unique(column) % tuning.BANKS).max()
        for first in range(0, walk.threads, lanes)
        for column in words[first : first + lanes].T
    )
    extra = tuning.GLOBAL_ACCESS_COST + tuning.SWIZZLE_COST * walk.vector * bool(plan.swizzle.mask)
    return len(walk.steps) * float(turns + extra * math.ceil(walk.threads / tuning.WARP))
