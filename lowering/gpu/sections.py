"""The part of an array that one block of threads moves."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TypeAlias

from jaxpack._layout import Factor, Layout
from jaxpack.lowering.gpu import tuning

Section: TypeAlias = dict[Factor, int]  # How many indices of each factor it spans.


def choose_section(layout: Layout, unit: int) -> Section:
    """Grows the side with the shorter run, until the section is large enough."""
    section = dict.fromkeys(layout.factors, 1)
    sides = _sides(layout)
    while math.prod(section.values()) * unit * math.sqrt(2) < tuning.SECTION:
        shorter_first = sorted(sides, key=functools.partial(_run, section))
        growths = [_grown(layout, section, side) for side in shorter_first]
        fitting = [
            grown
            for grown in growths
            if grown and math.prod(grown.values()) * unit <= tuning.LARGEST_SECTION
        ]
        if not fitting:
            break
        section = fitting[0]
    return section


def has_good_section(layout: Layout, unit: int) -> bool:
    """A section must divide the tiles, so large prime ones can leave it small or scattered."""
    section = choose_section(layout, unit)
    run = min(_run(section, side) for side in _sides(layout)) * unit
    return run >= tuning.SECTOR and math.prod(section.values()) * unit >= tuning.SMALLEST_SECTION


def _sides(layout: Layout) -> list[list[Factor]]:
    return [sorted(layout.factors), list(layout.factors)]


def _run(section: Section, side: Sequence[Factor]) -> int:
    length = 1
    for factor in reversed(side):
        length *= section[factor]
        if section[factor] < factor.size:
            break
    return length


def _grown(layout: Layout, section: Section, side: Sequence[Factor]) -> Section | None:
    """The next larger section along `side`. It spans one range of each source dimension."""
    partial = [factor for factor in side if section[factor] < factor.size]
    if not partial:
        return None
    factor = [f for f in layout.splits[partial[-1].dim] if f in partial][-1]
    span = min(2 * section[factor], factor.size)
    while factor.level and factor.size % span:
        span += 1
        if span > tuning.LARGEST_SECTION:
            return None
    return section | {factor: span}
