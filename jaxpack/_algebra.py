"""Composing, inverting and comparing layouts."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

from jaxpack._layout import Factor, Layout, Shape, Size, extent

# Room between two levels for the pieces that a factor is cut into.
_LEVEL_GAP = 1 << 10


def transposition(shape: Shape, permutation: Sequence[int]) -> Layout:
    return Layout(shape, tuple((Factor(dim, 0, shape[dim]),) for dim in permutation))


@functools.lru_cache(maxsize=4096)
def reshaping(shape: Shape, new_shape: Shape) -> Layout | None:
    """A reshape as a layout, or None if it is no regrouping of whole factors."""
    flatten = Layout(shape, (tuple(Factor(d, 0, n) for d, n in enumerate(shape)),))
    split = tuple((Factor(0, level, n),) for level, n in enumerate(new_shape))
    return compose(flatten, Layout((math.prod(shape),), split))


def inverse(layout: Layout) -> Layout | None:
    """The layout that packs the packed array back, or None if `layout` pads."""
    if layout.pads:
        return None
    position = {
        factor[:2]: Factor(axis, level, factor.size)
        for axis, group in enumerate(layout.axes)
        for level, factor in enumerate(group)
    }
    axes = tuple(tuple(position[f[:2]] for f in split) for split in layout.splits)
    return Layout(layout.packed_shape, axes)


@functools.lru_cache(maxsize=4096)
def ungrouped(layout: Layout) -> Layout:
    """The same packed bytes, with one axis for each factor."""
    return Layout(layout.shape, tuple((factor,) for factor in layout.factors))


@functools.lru_cache(maxsize=4096)
def canonical(layout: Layout) -> Layout:
    """Equal for layouts whose packed arrays differ only by a reshape."""
    return _coalesced(Layout(layout.shape, (layout.factors,)))


def same_bytes(first: Layout, second: Layout) -> bool:
    return canonical(first) == canonical(second)


@functools.lru_cache(maxsize=4096)
def compose(first: Layout, second: Layout) -> Layout | None:
    """`first` then `second` as one layout with one padding value, if there is one."""
    if 0 in first.packed_shape:
        return None
    first, second = _coalesced(first), _coalesced(second)
    pieces: dict[tuple[int, int], list[Factor]] = {}
    for axis, wanted in enumerate(second.splits):
        have: list[Factor] | None = list(first.axes[axis])
        if axis in second.padded_dims:
            have = _grown(first, axis, second.padded_shape[axis])
        cut = None if have is None else _cut(have, [f.size for f in wanted])
        if cut is None:
            return None
        pieces.update(zip((f[:2] for f in wanted), cut, strict=True))
    return Layout.of(
        first.shape,
        ([piece for f in group for piece in pieces[f[:2]]] for group in second.axes),
    )


def _coalesced(layout: Layout) -> Layout:
    """Drops factors of size 1 and joins those that are neighbours on both sides."""
    kept = Layout.of(layout.shape, ([f for f in a if f.size != 1] for a in layout.axes))
    axes = []
    for group in kept.axes:
        joined: list[Factor] = []
        for factor in group:
            if joined and joined[-1][:2] == (factor.dim, factor.level - 1):
                factor = factor._replace(size=joined.pop().size * factor.size)
            joined.append(factor)
        axes.append(joined)
    return Layout.of(layout.shape, axes)


def _grown(layout: Layout, axis: int, size: Size) -> list[Factor] | None:
    """The factors of a packed axis padded to `size`, if the source can be padded so.

    Only a dimension's leading factor can grow: any other would put padding
    between real indices. An axis of size 1 becomes a new leading factor.
    """
    group = layout.axes[axis]
    if not group:
        return [Factor(0, -1 - axis, size)] if layout.shape else None
    lead, *rest = group
    if lead.level or size % extent(rest) != 0:
        return None
    return [lead._replace(size=size // extent(rest)), *rest]


def _cut(factors: list[Factor], sizes: list[Size]) -> list[list[Factor]] | None:
    """Cuts `factors` into runs whose products are `sizes`, if the sizes nest."""
    left = [factor._replace(level=factor.level * _LEVEL_GAP) for factor in factors]
    runs: list[list[Factor]] = []
    for size in sizes[:0:-1]:
        run: list[Factor] = []
        while size != 1:
            if not left:
                return None
            minor = left.pop()
            if size % minor.size == 0:
                size //= minor.size
            elif minor.size % size == 0:
                left.append(Factor(minor.dim, minor.level - 1, minor.size // size))
                minor, size = minor._replace(size=size), 1
            else:
                return None
            run.insert(0, minor)
        runs.insert(0, run)
    return [left, *runs] if sizes else []
