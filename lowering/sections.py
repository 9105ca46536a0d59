"""Cutting a layout into sections: small layouts of their own, with their edges and padding."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from jaxpack._layout import Factor, Layout, extent
from jaxpack.lowering import boxes
from jaxpack.lowering.boxes import Box, Loop

Steps: TypeAlias = dict[Factor, int]  # How many steps of each factor a section holds.


class Section(NamedTuple):
    """A part of a layout, which recurs at each point of `places`.

    Attributes:
      places: The loops of a pack around it. They are a fill if it is all padding.
      layout: The section as a layout of its own.
      loops: Its factors, with the strides that they have in the whole arrays.
    """

    places: Box
    layout: Layout
    loops: dict[Factor, Loop]

    @property
    def inside(self) -> Box:
        return Box(0, 0, tuple(self.loops.values()))


class _Range(NamedTuple):
    """A section along one dimension. Of its indices, the first `real` are not padding."""

    places: Box
    steps: Steps
    real: int


def section_steps(
    layout: Layout, width: int, runs: tuple[int, int], sizes: tuple[int, int]
) -> Steps:
    """A section between two `sizes`, with such `runs` in the source and the packed array if it can.

    All are in bytes.
    """
    (source_run, packed_run), (least, most) = runs, sizes
    steps = dict.fromkeys(layout.factors, 1)
    source_order = tuple(factor for split in layout.splits for factor in split)
    goals = {source_order: source_run, layout.factors: packed_run}
    while goals:
        order = min(goals, key=lambda order: _run(order, steps)[0] / goals[order])
        run, factor = _run(order, steps)
        is_enough = width * run >= goals[order] and _size(steps, width) >= least
        options = () if is_enough or not factor else _grown(layout, steps, factor)
        if larger := next((each for each in options if _size(each, width) <= most), None):
            steps = larger
        else:
            del goals[order]
    return steps


def _size(steps: Steps, width: int) -> int:
    return width * math.prod(steps.values())


def _run(order: Sequence[Factor], steps: Steps) -> tuple[int, Factor | None]:
    """How many elements lie in a row in an array of that order, and the factor that ends them."""
    run = 1
    for factor in reversed(order):
        run *= steps[factor]
        if steps[factor] < factor.size:
            return run, factor
    return run, None


def _grown(layout: Layout, steps: Steps, factor: Factor) -> Iterator[Steps]:
    """With all steps of `factor` if those are not many more, and with twice as many."""
    # A section is one range of each dimension, so it holds the factors below this one whole.
    below = {each: each.size for each in layout.splits[factor.dim][factor.level + 1 :]}
    if factor.size <= 3 * steps[factor]:
        yield steps | below | {factor: factor.size}
    if factor.size > 2 * steps[factor]:
        yield steps | below | {factor: 2 * steps[factor]}


def sections(layout: Layout, width: int, steps: Steps) -> Iterator[Section]:
    """Sections of at most `steps` that cover the packed array once."""
    loops = boxes.factor_loops(layout, width)
    by_dim = (
        _ranges(split, size, steps, loops)
        for split, size in zip(layout.splits, layout.shape, strict=True)
    )
    for ranges in itertools.product(*by_dim):
        held = {factor: count for each in ranges for factor, count in each.steps.items()}
        parts = {factor: factor._replace(size=held.get(factor, 1)) for factor in layout.factors}
        yield Section(
            functools.reduce(boxes.joined, (each.places for each in ranges)),
            Layout(tuple(each.real for each in ranges), (tuple(parts.values()),)),
            {part: loops[factor]._replace(size=part.size) for factor, part in parts.items()},
        )


def _ranges(
    split: Sequence[Factor], size: int, steps: Steps, loops: Mapping[Factor, Loop]
) -> Iterator[_Range]:
    """Cuts a dimension of `size` real indices: whole ranges, then an edge, then only padding."""
    if not split:
        yield _Range(Box(0, 0, (), is_fill=not size), {}, size)
        return
    factor, *below = split
    loop, whole = loops[factor], {each: each.size for each in below}
    stride, span = steps[factor], extent(below)
    full, edge = divmod(size, stride * span)

    def at(first: int, *around: Loop, is_fill: bool = False) -> Box:
        return Box(first * loop.read, first * loop.write, around, is_fill)

    def ranges(places: Box, count: int, real: int) -> Iterator[_Range]:
        if whole.items() <= steps.items():
            yield _Range(places, whole | {factor: count}, real)
            return
        for inner in _ranges(below, real, steps, loops):
            yield inner._replace(places=boxes.joined(places, inner.places))

    done = full * stride
    if full:
        along = Loop(full, stride * loop.read, stride * loop.write)
        yield from ranges(at(0, along), stride, stride * span)
    if edge:
        count = min(stride, factor.size - done)
        yield from ranges(at(done), count, edge)
        done += count
    if spare := factor.size - done:
        yield _Range(at(done, is_fill=True), whole | {factor: spare}, 0)
