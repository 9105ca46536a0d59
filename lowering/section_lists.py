"""Small sections that move by a list, in the result's order and with their edges and padding.

Boxes would visit the same lines again for each edge, in loops of only a few steps.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from jaxpack._algebra import canonical
from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import MOVE_SIZES, Kind
from jaxpack.lowering.boxes import PADDING_ROW
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.lists import FURTHEST_MOVE, list_block
from jaxpack.lowering.loop_order import Order
from jaxpack.lowering.nests import Nest, box_nests, nests_around, total_cycles
from jaxpack.lowering.sections import Section, section_steps, sections
from jaxpack.lowering.stalls import cycles_with_stalls


def faster_lists(
    layout: Layout, width: int, packs: bool, cpu: Cpu, rival: Sequence[Nest], sharing: float
) -> list[Nest] | None:
    """All nests of a layout, if these beat a `rival` whose boxes lose `sharing` cycles."""
    moved = width * math.prod(layout.packed_shape)
    # Only Zen 5 has been timed beside a permute.
    is_permuted = max(rival, key=Nest.cycles).block.kind is Kind.PERMUTE
    if moved < tuning.SMALLEST_LISTED or (is_permuted and cpu.amd_family < ZEN_5):
        return None
    cycles = cycles_with_stalls(rival, cpu) + tuning.SHARING_BESIDE_LIST * sharing
    most = min(cycles / tuning.LIST_COST, tuning.SLOW_PLAN * moved)
    least = tuning.MOVE_CYCLES * width * math.prod(layout.shape) / MOVE_SIZES[0]
    return section_lists(layout, width, packs, cpu, most) if least < most else None


def section_lists(
    layout: Layout, width: int, packs: bool, cpu: Cpu, most_cycles: float = math.inf
) -> list[Nest] | None:
    """All nests of a layout, unless they take longer or a section does not suit a list."""
    layout = canonical(layout)  # Factors that lie end to end can then be cut anywhere.
    steps = section_steps(layout, width, (tuning.LISTED_RUN,) * 2, tuning.LISTED_BYTES)
    steps = {factor: _dividing(count, factor.size) for factor, count in steps.items()}
    found: list[Nest] = []
    for section in sections(layout, width, steps):
        if not section.places.is_fill:
            if not (nests := _listed(section, width, packs)):
                return None
            found += nests
        elif packs:
            found += box_nests(boxes.joined(section.places, section.inside), width, packs, cpu)
        if total_cycles(found) > most_cycles:
            return None
    return found


def _dividing(steps: int, size: int) -> int:
    """Somewhat fewer `steps`, if those divide `size`. An edge would leave gaps in each stream."""
    near = range(steps, steps * 3 // 4, -1)
    return next((fewer for fewer in near if size % fewer == 0), steps)


def _listed(section: Section, width: int, packs: bool) -> list[Nest] | None:
    places, inside, (reads, writes) = section.places, section.inside, _offsets(section)
    if not packs:
        places, inside = boxes.swapped(places), boxes.swapped(inside)
        reads, writes = writes[reads != PADDING_ROW], reads[reads != PADDING_ROW]
    for side in (reads, writes):
        if side.max() > FURTHEST_MOVE or boxes.crowding(side) > tuning.CACHE_WAYS:
            return None
    block = list_block(reads, writes, width)
    return list(nests_around(block, places, Order.INNER_READS, inside.loops, width))


def _offsets(section: Section) -> tuple[np.ndarray, np.ndarray]:
    """Where each of its packed elements lies in the source, and in the packed array."""
    source, packed = [], []
    for whole in boxes.strided_boxes(section.layout, section.loops):
        for box in boxes.without_padded_loop(whole, writes_padding=True):
            reads = box.read + boxes.offsets(box.loops, "read")
            source.append(np.full_like(reads, PADDING_ROW) if box.is_fill else reads)
            packed.append(box.write + boxes.offsets(box.loops, "write"))
    return np.concatenate(source), np.concatenate(packed)
