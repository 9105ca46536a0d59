"""Steps: layouts that do not know their shape yet. MLIR's pack is the first kind."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, Protocol

from jaxpack._algebra import compose
from jaxpack._arguments import as_int, as_size, as_tuple, check_limits
from jaxpack._layout import Axes, Factor, Layout, Shape, Size, ceil_div, extent


class Step(Hashable, Protocol):
    """What a notation parses into. Implementations are frozen dataclasses."""

    @property
    def min_rank(self) -> int:
        """The lowest source rank that the step accepts."""

    def axes(self, rank: int) -> Axes:
        """The packed axes for a source of `rank`.

        At most one factor of a dimension has size None: it takes what the
        others leave.
        """


def fit(step: Step, shape: Shape) -> Layout:
    """Specialises `step` to `shape`."""
    axes = step.axes(len(shape))
    inferred = {}
    for dim, split in enumerate(Layout(shape, axes).splits):
        known = [factor for factor in split if factor.size is not None]
        if len(known) < len(split):
            inferred[dim] = ceil_div(shape[dim], extent(known))
        elif ceil_div(shape[dim], extent(split[1:])) != extent(split[:1]):
            stated = " * ".join(str(factor.size) for factor in split) or "1"
            raise ValueError(
                f"axis {dim} has size {shape[dim]}, but the tiling states {stated}. "
                "Correct the stated size, or leave it out to have it inferred."
            )
    layout = Layout(
        shape,
        tuple(
            tuple(f._replace(size=inferred[f.dim]) if f.size is None else f for f in a)
            for a in axes
        ),
    )
    check_limits(layout.packed_shape)
    return layout


@dataclasses.dataclass(frozen=True)
class TileStep:
    """MLIR's pack. With `nested`, a dimension may be tiled more than once."""

    pos: tuple[int, ...]
    tiles: tuple[Size | None, ...]
    perm: tuple[int, ...]
    nested: bool = False

    @classmethod
    def parse(cls, pos: Any, tiles: Any, perm: Any) -> TileStep:
        """Checks all that can be checked without a shape."""
        pos = tuple(as_int("inner_dims_pos", d) for d in as_tuple("inner_dims_pos", pos))
        tiles = tuple(
            None if tile is None else as_size("inner_tiles", tile, least=1)
            for tile in as_tuple("inner_tiles", tiles)
        )
        perm = () if perm is None else as_tuple("outer_dims_perm", perm)
        perm = tuple(as_int("outer_dims_perm", dim) for dim in perm)
        if len(pos) != len(tiles):
            raise ValueError(
                f"inner_dims_pos {pos} has length {len(pos)}, but inner_tiles {tiles} "
                f"has length {len(tiles)}. Give one tile for each axis."
            )
        _check_distinct(pos, pos)
        if not perm:
            return cls(pos, tiles, ())
        order = tuple(dim + len(perm) if dim < 0 else dim for dim in perm)
        if sorted(order) != list(range(len(perm))):
            raise ValueError(
                f"outer_dims_perm {perm} is not a permutation of 0..{len(perm) - 1}. "
                "List each axis of the unpacked array once."
            )
        return cls(pos, tiles, order)

    @property
    def min_rank(self) -> int:
        return max([len(self.perm), *(d + 1 if d >= 0 else -d for d in self.pos)])

    def axes(self, rank: int) -> Axes:
        if self.perm and len(self.perm) != rank:
            raise ValueError(
                f"outer_dims_perm {self.perm} orders {len(self.perm)} axes, but the "
                f"unpacked array has rank {rank}. List each of its axes once."
            )
        for dim in self.pos:
            if not -rank <= dim < rank:
                fix = f"Use {-rank} to {rank - 1}." if rank else "A scalar has none."
                raise ValueError(
                    f"inner_dims_pos {self.pos} has axis {dim}, which is out of range "
                    f"for an unpacked array of rank {rank}. {fix}"
                )
        dims = tuple(dim % rank for dim in self.pos)
        if not self.nested:
            _check_distinct(dims, self.pos)
        inner = [
            Factor(dim, dims[: i + 1].count(dim), tile)
            for i, (dim, tile) in enumerate(zip(dims, self.tiles, strict=True))
        ]
        whole = {factor.dim for factor in inner if factor.size is None}
        outer = [Factor(d, 0, 1 if d in whole else None) for d in self.perm or range(rank)]
        return tuple((factor,) for factor in outer + inner)

    def without_identity_perm(self) -> TileStep:
        if self.perm == tuple(range(len(self.perm))):
            return dataclasses.replace(self, perm=())
        return self


def _check_distinct(dims: tuple[int, ...], as_given: tuple[int, ...]) -> None:
    for dim in dims:
        if dims.count(dim) > 1:
            raise ValueError(
                f"inner_dims_pos {as_given} repeats axis {dim}. Name each axis once; "
                "to tile an axis twice, use Tiling.then."
            )


def levels(steps: Sequence[Step], shape: Shape) -> Iterator[Layout]:
    """Each step, specialised to the result of the one before."""
    for step in steps:
        layout = fit(step, shape)
        shape = layout.packed_shape
        yield layout


@functools.lru_cache(maxsize=4096)
def passes(steps: tuple[Step, ...], shape: Shape) -> tuple[Layout, ...]:
    """The levels, composed into as few passes over memory as possible."""
    layouts: list[Layout] = []
    for layout in levels(steps, shape):
        while layouts and (both := compose(layouts[-1], layout)):
            layout = both
            layouts.pop()
        layouts.append(layout)
    return tuple(layouts)
