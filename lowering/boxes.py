"""Cutting a layout into rectangular strided copies and fills."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from jaxpack._layout import Factor, Layout, extent
from jaxpack.lowering import tuning

Side: TypeAlias = Literal["read", "write"]

SIDES: tuple[Side, Side] = ("read", "write")
OTHER_SIDE: dict[Side, Side] = {"read": "write", "write": "read"}
PADDING_ROW = -1


class Loop(NamedTuple):
    """`size` steps with byte strides. The last `padding` exist on the packed side only."""

    size: int
    read: int
    write: int
    padding: int = 0


class Box(NamedTuple):
    """One element moved, or filled with padding, at each point of `loops`."""

    read: int
    write: int
    loops: tuple[Loop, ...]
    is_fill: bool = False

    @property
    def has_padding(self) -> bool:
        return any(loop.padding for loop in self.loops)

    def points(self) -> int:
        return math.prod(loop.size for loop in self.loops)


def factor_loops(layout: Layout, width: int) -> dict[Factor, Loop]:
    """Each factor as a loop that reads the source and writes the packed array."""
    source_strides = strides(layout.shape, width)
    packed_strides = strides([factor.size for factor in layout.factors], width)
    return {
        factor: Loop(
            factor.size,
            source_strides[factor.dim] * extent(layout.splits[factor.dim][factor.level + 1 :]),
            stride,
        )
        for factor, stride in zip(layout.factors, packed_strides, strict=True)
    }


def pack_boxes(layout: Layout, width: int) -> Iterator[Box]:
    """Boxes that write each element of the packed array once."""
    return strided_boxes(layout, factor_loops(layout, width))


def strided_boxes(layout: Layout, whole: Mapping[Factor, Loop]) -> Iterator[Box]:
    """The same for arrays in which the factors have the strides of these loops."""
    # A box keeps the padding of its last cut beside its elements, so let that
    # be the one whose padding comes in the shortest runs.
    dims = sorted(layout.padded_dims, key=lambda dim: -whole[layout.splits[dim][-1]].write)

    def uncut(factors: Iterable[Factor]) -> Box:
        return Box(0, 0, tuple(whole[factor] for factor in factors))

    copies = [Box(0, 0, ())]
    for done, dim in enumerate(dims):
        parts = list(_cut_dim(_in_one_piece(uncut(layout.splits[dim])), layout.shape[dim]))
        if dim != dims[-1]:
            parts = [piece for part in parts for piece in _without_long_padding(part)]
        cut = [piece for box in copies for part in parts for piece in _extended(box, part)]
        rest = uncut(factor for factor in layout.factors if factor.dim not in dims[: done + 1])
        yield from (joined(box, rest) for box in cut if box.is_fill)
        copies = [box for box in cut if not box.is_fill]
    rest = uncut(factor for factor in layout.factors if factor.dim not in dims)
    yield from (joined(box, rest) for box in copies)


def unpack_boxes(layout: Layout, width: int) -> Iterator[Box]:
    """The copies of `pack_boxes` with the sides swapped."""
    return (swapped(box) for box in pack_boxes(layout, width) if not box.is_fill)


def swapped(box: Box) -> Box:
    loops = tuple(loop._replace(read=loop.write, write=loop.read) for loop in box.loops)
    return Box(box.write, box.read, loops)


def without_padded_loop(box: Box, writes_padding: bool) -> Iterator[Box]:
    """The real steps of a box, then its padding as a fill of its own."""
    padded = next((loop for loop in box.loops if loop.padding), None)
    if padded is None:
        yield box
        return
    others = tuple(loop for loop in box.loops if loop is not padded)
    real = padded.size - padded.padding
    yield box._replace(loops=(*others, Loop(real, padded.read, padded.write)))
    if writes_padding:
        spare = Loop(padded.padding, 0, padded.write)
        yield Box(0, box.write + real * padded.write, (*others, spare), is_fill=True)


def merged(box: Box) -> Box:
    """Drops loops of one step and joins contiguous ones; innermost write first."""
    loops = [loop for loop in box.loops if loop.size > 1]
    if box.is_fill:
        box, loops = box._replace(read=0), [loop._replace(read=0) for loop in loops]
    loops.sort(key=lambda loop: (loop.write, -loop.padding))
    return box._replace(loops=tuple(merged_neighbours(loops)))


def merged_neighbours(loops: Iterable[Loop]) -> list[Loop]:
    """Joins each loop that continues the one before it on both sides. The order stays."""
    kept: list[Loop] = []
    for loop in loops:
        inner = kept[-1] if kept else None
        if (
            inner
            and not inner.padding
            and loop[1:3] == (inner.size * inner.read, inner.size * inner.write)
        ):
            kept[-1] = Loop(inner.size * loop.size, *inner[1:3], inner.size * loop.padding)
        else:
            kept.append(loop)
    return kept


def seen_from(side: Side, loop: Loop, packs: bool) -> Loop:
    """The steps of `loop` that exist on `side`."""
    is_packed_side = (side == "write") == packs
    return Loop(loop.size if is_packed_side else loop.size - loop.padding, loop.read, loop.write)


def offsets(loops: Sequence[Loop], side: Side) -> np.ndarray:
    """The offset on `side` of each point of `loops`, the first loop fastest."""
    found, real = np.zeros(1, np.int64), np.ones(1, bool)
    for loop in loops:
        steps = np.arange(loop.size)[:, None]
        found = (steps * getattr(loop, side) + found).ravel()
        real = ((steps < loop.size - loop.padding) & real).ravel()
    return np.where(real, found, PADDING_ROW)


def cache_lines(places: Sequence[int] | np.ndarray) -> np.ndarray:
    """Where the cache lines start that hold these offsets, in order. Padding rows have none."""
    lines = np.unique(np.asarray(places, np.int64) // tuning.CACHE_LINE)
    return lines[lines >= 0] * tuning.CACHE_LINE


def writes_aligned_rows(box: Box) -> bool:
    """Whether its steps of more than a cache line all land at the start of one."""
    strides = (loop.write for loop in box.loops if loop.write > tuning.CACHE_LINE)
    return math.gcd(box.write, *strides) % tuning.CACHE_LINE == 0


def crowding(places: Sequence[int] | np.ndarray, reach: int = 1) -> int:
    """The most lines in one set of the L1 cache, of those with `reach` bytes from these offsets."""
    starts = np.asarray(places, np.int64)
    lines = cache_lines(np.append(starts, starts[starts >= 0] + reach - 1))
    sets = lines // tuning.CACHE_LINE % tuning.CACHE_SETS
    return int(np.bincount(sets).max(initial=0))


def strides(shape: Sequence[int], width: int) -> list[int]:
    return [width * math.prod(shape[dim + 1 :]) for dim in range(len(shape))]


def _in_one_piece(dim: Box) -> Sequence[Loop]:
    """One loop for a dimension whose tiles lie end to end, so that its last tile is no edge."""
    loops = merged(dim).loops
    return loops if len(loops) == 1 else dim.loops


def _cut_dim(loops: Sequence[Loop], size: int) -> Iterator[Box]:
    """Cuts one dimension's loops at index `size`, digit by digit."""
    read = write = 0
    for level, loop in enumerate(loops):
        inner = tuple(loops[level + 1 :])
        full, size = divmod(size, math.prod(each.size for each in inner))
        if not inner:
            yield Box(read, write, (loop._replace(padding=loop.size - full),))
            return
        if full:
            yield Box(read, write, (loop._replace(size=full), *inner))
        touched = full + bool(size)
        if touched < loop.size:
            spare = loop._replace(size=loop.size - touched)
            yield Box(0, write + touched * loop.write, (spare, *inner), is_fill=True)
        if not size:
            return
        read, write = read + full * loop.read, write + full * loop.write


def _without_long_padding(box: Box) -> Iterable[Box]:
    is_long = any(loop.padding * loop.write >= tuning.SHORT_PADDING for loop in box.loops)
    return without_padded_loop(box, writes_padding=True) if is_long else [box]


def _extended(box: Box, part: Box) -> Iterator[Box]:
    """`box` with the loops of one more dimension, in pieces that have at most one padded loop."""
    for piece in without_padded_loop(box, writes_padding=True) if part.has_padding else [box]:
        yield joined(piece, part)


def joined(first: Box, second: Box) -> Box:
    """`second` at each point of `first`. It is a fill if either is."""
    loops, is_fill = first.loops + second.loops, first.is_fill or second.is_fill
    if is_fill:
        loops = tuple(loop._replace(padding=0) for loop in loops)
    return Box(first.read + second.read, first.write + second.write, loops, is_fill)
