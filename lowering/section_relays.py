"""Relays of whole sections, whose scratch buffer holds them in the order of one side.

That side then moves as long runs, and the other leg finds all of its lines in the L1 cache.
Unlike a box, a section includes its edges and padding, so no line is visited twice for those.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Iterable

from jaxpack._algebra import canonical
from jaxpack._layout import Layout
from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Block, Kind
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
    cost = functools.partial(cycles_with_stalls, cpu=cpu)
    plans = (section_relays(layout, width, packs, cpu, runs) for runs in ("read", "write"))
    best = min(plans, key=cost)
    return best if cost(best) + tuning.SECTION_BYTE_CYCLES * moved < cycles else None


def section_relays(layout: Layout, width: int, packs: bool, cpu: Cpu, runs: Side) -> list[Nest]:
    """All nests of a layout, with runs on that side."""
    layout = canonical(layout)  # Factors that lie end to end can then be cut anywhere.
    holds_source = (runs == "read") == packs
    goals = tuning.SECTION_RUNS[runs]
    steps = section_steps(layout, width, *(goals if packs else goals[::-1]))
    found: list[Nest] = []
    for section in sections(layout, width, steps):
        inside = Box(0, 0, tuple(section.loops.values()))
        if not section.places.is_fill:
            legs = (_through_source if holds_source else _through_packed)(section, width)
            found.append(_relay(section.places, legs, width * inside.points(), width, packs, cpu))
        elif packs:
            found += box_nests(boxes.joined(section.places, inside), width, packs, cpu)
    return found


def _through_source(section: Section, width: int) -> list[Iterable[Box]]:
    """The legs of a pack that pads the source first, and then has no edges."""
    padded = dataclasses.replace(section.layout, shape=section.layout.padded_shape)
    scratch, real = boxes.factor_loops(padded, width), section.loops
    pad = {factor: loop._replace(write=scratch[factor].read) for factor, loop in real.items()}
    move = (loop._replace(read=scratch[factor].read) for factor, loop in real.items())
    return [boxes.strided_boxes(section.layout, pad), [Box(0, 0, tuple(move))]]


def _through_packed(section: Section, width: int) -> list[Iterable[Box]]:
    """The legs of a pack into the scratch buffer, which is then copied to its place."""
    scratch, real = boxes.factor_loops(section.layout, width), section.loops
    pack = {factor: loop._replace(write=scratch[factor].write) for factor, loop in real.items()}
    copy = (loop._replace(read=scratch[factor].write) for factor, loop in real.items())
    return [boxes.strided_boxes(section.layout, pack), [Box(0, 0, tuple(copy))]]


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
