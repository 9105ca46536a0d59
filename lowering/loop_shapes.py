"""The loops that XLA's CPU compiler should make of a portable op.

XLA nests one loop for each axis at the root of a fusion. LLVM unrolls the innermost if it
is short, and vectorises the next one. It does that well only if the indices in those two
are neither divided nor tested for padding.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from jaxpack._layout import Factor, Layout, extent
from jaxpack.lowering import boxes, tuning

_WORD = 8  # Bytes.


class Axis(NamedTuple):
    """One loop over the result.

    Attributes:
      size: How many steps it takes.
      stride: The operand's elements from one step to the next, or 0 if that varies.
      ragged: The ragged source dimensions that it steps through, in a pack.
      counts_tiles: Whether it is the leading factor of such a dimension.
    """

    size: int
    stride: int
    ragged: tuple[int, ...] = ()
    counts_tiles: bool = False

    def crowds(self, width: int) -> bool:
        """Whether the lines that its steps read all lie in one set of the L1 cache, or fill one."""
        in_one_set = self.size * math.gcd(self.stride * width, tuning.PAGE) / tuning.PAGE
        return in_one_set >= min(self.size, tuning.CACHE_WAYS)


class Nesting(enum.Enum):
    """How the last two axes become loops."""

    GROUPS = enum.auto()  # The last is split into groups, if LLVM vectorises those.
    JOINED = enum.auto()  # They are one loop.
    UNROLLED = enum.auto()  # The last is kept whole, and a few of its rows are one step.


class Loops(NamedTuple):
    """The fewest loops over a result that divide no inner index, outermost first."""

    axes: tuple[Axis, ...]
    nesting: Nesting = Nesting.GROUPS

    @classmethod
    def of(cls, layout: Layout, packs: bool) -> Loops:
        return cls(_merged(_packed_axes(layout) if packs else _source_axes(layout)))

    def nested(self, nesting: Nesting) -> Loops:
        return self._replace(nesting=nesting)

    @property
    def last(self) -> Axis:
        return self.axes[-1]

    @property
    def is_run(self) -> bool:
        return self.last.stride == 1

    @property
    def interleaves(self) -> bool:
        """Whether a few rows are read side by side, and each is long enough for a vector."""
        rows, along = self.last, self.axes[-2]
        return along.stride == 1 and rows.size <= tuning.TILE_SIDE < along.size

    @property
    def interleaves_few_rows(self) -> bool:
        """Whether there are so few that LLVM vectorises the loop even with its neighbours."""
        return len(self.axes) > 1 and self.interleaves and self.last.size <= tuning.SHORT_RUN

    @property
    def vectorises_across_runs(self) -> bool:
        """Whether short runs lie so close that LLVM picks several from one vector."""
        along = self.axes[-2]
        return along.stride <= tuning.TILE_SIDE < along.size

    @property
    def has_few_pairs(self) -> bool:
        """Whether the last two axes are runs of two elements that fill at most a tile's side."""
        return self.is_run and self.last.size == 2 and self.joined_size <= tuning.TILE_SIDE

    @property
    def interleaves_pairs(self) -> bool:
        """Whether a few rows take turns, two elements at a time, from end to end."""
        return self.has_few_pairs and self.can_join and self.axes[-3].stride == 2

    @property
    def can_join(self) -> bool:
        """An axis that counts tiles stays apart, because the edges are concatenated along it."""
        return len(self.axes) > 2 and not any(axis.counts_tiles for axis in self.axes[-2:])

    @property
    def joined_size(self) -> int:
        return self.axes[-2].size * self.last.size

    @property
    def can_unroll(self) -> bool:
        rows, count = self.axes[-2].size, tuning.UNROLLED_ROWS
        is_short = count * self.last.size <= tuning.LONGEST_UNROLLED
        return self.can_join and is_short and rows > count and rows % count == 0

    @property
    def group(self) -> int:
        """How many steps of the last axis to unroll. If fewer than all, the rest is vectorised."""
        size = self.last.size
        if self.nesting is not Nesting.GROUPS:
            return size
        odd = size // (size & -size)
        if size > tuning.LONGEST_UNROLLED:
            return 1
        if size >= tuning.FEWEST_GROUPS * max(odd, 2) and odd < tuning.TILE_SIDE:
            return max(odd, 2)
        return 2 if size % 2 == 0 and size >= 2 * tuning.FEWEST_PAIRS else size

    @property
    def vectorises_last(self) -> bool:
        return self.group < self.last.size

    @property
    def tested_dims(self) -> set[int]:
        """The ragged dimensions that a pack would test in its unrolled or its vectorised loop."""
        inner = self.axes[-1:] if self.vectorises_last else self.axes[-2:]
        return {dim for axis in inner for dim in axis.ragged}

    def shape_of(self, part: Layout) -> list[int]:
        """`shape`, for a part of the pack that has fewer tiles."""
        shape = self.shape
        for dim in self.tested_dims:
            shape[self.tile_counter(dim)] = part.splits[dim][0].size
        return shape

    def tile_counter(self, dim: int) -> int:
        """Which axis counts the tiles of a ragged dimension that has more than one."""
        return next(i for i, a in enumerate(self.axes) if a.counts_tiles and a.ragged == (dim,))

    @property
    def shape(self) -> list[int]:
        """The result's shape, with an axis for each loop."""
        *outer, rows, last = (axis.size for axis in self.axes)
        if self.nesting is Nesting.JOINED:
            return [*outer, rows * last]
        if self.nesting is Nesting.UNROLLED and self.can_unroll:
            return [*outer, rows // tuning.UNROLLED_ROWS, tuning.UNROLLED_ROWS, last]
        return [*outer, rows, *(size for size in (last // self.group, self.group) if size > 1)]

    @property
    def shared_shape(self) -> list[int]:
        """`shape`, with an outermost loop that XLA will share between two threads."""
        shape, inner = self.shape, len(self.shape) - len(self.axes) + 2
        while len(shape) > inner + 1 and shape[0] % 2 and shape[0] < tuning.SHORTEST_ODD_SHARED:
            shape[:2] = [shape[0] * shape[1]]
        return shape


def innermost_factor(layout: Layout) -> Factor:
    return [factor for factor in layout.factors if factor.size != 1][-1]


def ends_in_long_exact_factor(layout: Layout) -> bool:
    """Whether XLA's own innermost loop is vectorised, and tests for no padding."""
    last = innermost_factor(layout)
    return last.size > tuning.LONGEST_UNROLLED and last.dim not in layout.padded_dims


def moves_long_rows(layout: Layout) -> bool:
    """Whether the source's rows stay whole, and XLA's own loop moves them in vectors."""
    loops, row = Loops.of(layout, packs=True), layout.shape[-1]
    return bool(loops.is_run and loops.last.size >= row >= tuning.LONG_ROW)


def word_size(size: int, width: int) -> int:
    """How many of `size` elements, of `width` bytes each, can move as one integer."""
    return math.gcd(size, max(1, _WORD // width))


def _packed_axes(layout: Layout) -> Iterator[Axis]:
    strides = boxes.strides(layout.shape, 1)
    for dim, level, size in layout.factors:
        stride = strides[dim] * extent(layout.splits[dim][level + 1 :])
        is_ragged = dim in layout.padded_dims
        yield Axis(size, stride, (dim,) * is_ragged, is_ragged and level == 0)


def _source_axes(layout: Layout) -> Iterator[Axis]:
    sizes = [factor.size for factor in layout.factors]
    strides = dict(zip(layout.factors, boxes.strides(sizes, 1), strict=True))
    for size, split in zip(layout.shape, layout.splits, strict=True):
        yield from reversed(list(_digits(size, split, strides)))


def _digits(size: int, split: Sequence[Factor], strides: dict[Factor, int]) -> Iterator[Axis]:
    """A dimension's axes, innermost first. A ragged one keeps as much of a tile as divides it."""
    for factor in reversed(split):
        steps = size if size <= factor.size else math.gcd(size, factor.size)
        yield Axis(steps, strides[factor])
        size //= steps
        if steps < factor.size:
            yield Axis(size, 0)
            return


def _merged(axes: Iterable[Axis]) -> tuple[Axis, ...]:
    joined: list[Axis] = []
    for axis in (axis for axis in axes if axis.size > 1):
        outer = joined[-1] if joined else Axis(1, 0)
        continues = 0 < outer.stride == axis.size * axis.stride
        if continues and not (outer.counts_tiles or axis.counts_tiles):
            joined[-1] = Axis(outer.size * axis.size, axis.stride, outer.ragged + axis.ragged)
        else:
            joined.append(axis)
    return tuple(joined)
