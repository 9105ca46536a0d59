"""Relays of whole sections, whose scratch buffer holds them in the order of one side.

That side then moves as long runs, and the other leg finds all of its lines in the L1 cache.
Unlike a box, a section includes its edges and padding, so no line is visited twice for those.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable

from jaxpack._algebra import canonical
from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import SCRATCH, Block, Kind
from jaxpack.lowering.boxes import Box, Loop, Side
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest, box_nests
from jaxpack.lowering.routes import unrelayed_nests
from jaxpack.lowering.sections import Section, section_steps, sections
from jaxpack.lowering.stalls import cycles_with_stalls


def faster_sections(
    layout: Layout, width: int, packs: bool, cpu: Cpu, cycles: float
) -> list[Nest] | None:
    """All nests of a layout, if these beat a plan that takes `cycles`."""
    moved = width * math.prod(layout.packed_shape)
    if cycles <= tuning.SLOW_PLAN * moved:
        return None
    plans = (section_relays(layout, width, packs, cpu, runs) for runs in ("read", "write"))
    costed = ((cycles_with_stalls(plan, cpu), plan) for plan in plans)
    cost, best = min(costed, key=lambda each: each[0])
    return best if cost + tuning.SECTION_BYTE_CYCLES * moved < cycles else None


def section_relays(layout: Layout, width: int, packs: bool, cpu: Cpu, runs: Side) -> list[Nest]:
    """All nests of a layout, with runs on that side."""
    layout = canonical(layout)  # Factors that lie end to end can then be cut anywhere.
    holds_source = (runs == "read") == packs
    goals = tuning.SECTION_RUNS[runs]
    sizes = tuning.SMALLEST_SECTION, SCRATCH
    steps = section_steps(layout, width, goals if packs else goals[::-1], sizes)
    found: list[Nest] = []
    for section in sections(layout, width, steps):
        inside = section.inside
        if not section.places.is_fill:
            legs = _pack_legs(section, width, holds_source)
            found.append(_relay(section.places, legs, width * inside.points(), width, packs, cpu))
        elif packs:
            found += box_nests(boxes.joined(section.places, inside), width, packs, cpu)
    return found


def _pack_legs(section: Section, width: int, holds_source: bool) -> list[Iterable[Box]]:
    """Through a scratch buffer that holds the padded source, or else the packed array.

    Either way the first leg pads, and the second has no edges.
    """
    padded = dataclasses.replace(section.layout, shape=section.layout.padded_shape)
    dense, real = boxes.factor_loops(padded, width), section.loops
    scratch = {factor: loop.read if holds_source else loop.write for factor, loop in dense.items()}
    fill = {factor: loop._replace(write=scratch[factor]) for factor, loop in real.items()}
    drain = (loop._replace(read=scratch[factor]) for factor, loop in real.items())
    return [boxes.strided_boxes(section.layout, fill), [Box(0, 0, tuple(drain))]]


def _relay(
    places: Box, legs: list[Iterable[Box]], size: int, width: int, packs: bool, cpu: Cpu
) -> Nest:
    if not packs:
        places = boxes.swapped(places)
        legs = [[boxes.swapped(box) for box in leg if not box.is_fill] for leg in legs[::-1]]
    fill, drain = (
        [nest for box in leg for nest in unrelayed_nests(box, width, packs, cpu)] for leg in legs
    )
    block = Block(Kind.RELAY, size, len(fill), len(drain))
    loops = boxes.merged(places).loops or (Loop(1, 0, 0),)
    return Nest(block, places.read, places.write, loops, size, (*fill, *drain))
