"""The normal form: pad each dimension, split it into factors, reorder the factors.

Everything here is integer arithmetic. A size may be one of JAX's symbolic
dimensions, whose `==` means "provably equal" and whose `<` may raise, so sizes
are only added, multiplied, divided and compared for equality.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

Size: TypeAlias = Any  # An int or a symbolic dimension, which has no public type.
Shape: TypeAlias = tuple[Size, ...]


class Factor(NamedTuple):
    """One digit of a source dimension's index. Level 0 is the most significant."""

    dim: int
    level: int
    size: Size


Axes: TypeAlias = tuple[tuple[Factor, ...], ...]


@dataclasses.dataclass(frozen=True, repr=False)
class Layout:
    """Where each element of a source array lies in its packed array.

    Attributes:
      shape: The source shape.
      axes: For each packed axis, the factors merged into it, major to minor. A
        source dimension is padded up to the product of its factors.
    """

    shape: Shape
    axes: Axes

    @classmethod
    def of(cls, shape: Iterable[Size], axes: Iterable[Iterable[Factor]]) -> Layout:
        """Builds a layout from factors whose levels only need to sort rightly."""
        groups = [tuple(axis) for axis in axes]
        levels: dict[tuple[int, int], int] = {}
        counts: dict[int, int] = {}
        for dim, level in sorted(f[:2] for group in groups for f in group):
            levels[dim, level] = counts.get(dim, 0)
            counts[dim] = levels[dim, level] + 1
        return cls(
            tuple(shape),
            tuple(tuple(Factor(f.dim, levels[f[:2]], f.size) for f in group) for group in groups),
        )

    @functools.cached_property
    def factors(self) -> tuple[Factor, ...]:
        """All factors, in packed order."""
        return tuple(factor for axis in self.axes for factor in axis)

    @functools.cached_property
    def splits(self) -> Axes:
        """For each source dimension, its factors from major to minor."""
        ordered = sorted(self.factors, key=lambda factor: factor[:2])
        return tuple(
            tuple(factor for factor in ordered if factor.dim == dim)
            for dim in range(len(self.shape))
        )

    @functools.cached_property
    def packed_shape(self) -> Shape:
        return tuple(map(extent, self.axes))

    @functools.cached_property
    def padded_shape(self) -> Shape:
        return tuple(map(extent, self.splits))

    @functools.cached_property
    def split_shape(self) -> Shape:
        return tuple(factor.size for split in self.splits for factor in split)

    @functools.cached_property
    def permutation(self) -> tuple[int, ...]:
        """The transpose that takes `split_shape` to packed order."""
        source_order = [factor[:2] for split in self.splits for factor in split]
        return tuple(source_order.index(factor[:2]) for factor in self.factors)

    @functools.cached_property
    def padded_dims(self) -> tuple[int, ...]:
        """The source dimensions that have padding, or may have."""

        def is_exact(dim: int) -> bool:
            size, tile = self.shape[dim], self.tile(dim)
            if self.padded_shape[dim] == size:
                return True
            # A symbolic constraint can prove the remainder and not the product.
            return bool(size % tile == 0 and self.splits[dim][0].size == size // tile)

        return tuple(dim for dim in range(len(self.shape)) if not is_exact(dim))

    @property
    def pads(self) -> bool:
        return bool(self.padded_dims)

    @functools.cached_property
    def is_pad_like(self) -> bool:
        """Whether no element changes its order."""
        order = [factor[:2] for factor in self.factors if factor.size != 1]
        return order == sorted(order)

    @property
    def is_reshape(self) -> bool:
        return self.is_pad_like and not self.pads

    @functools.cached_property
    def is_static(self) -> bool:
        return all(isinstance(size, int) for size in self.shape + self.split_shape)

    def tile(self, dim: int) -> Size:
        """How many indices of `dim` one step of its leading factor covers."""
        return extent(self.splits[dim][1:])

    def packed_index(self, index: Sequence[Any]) -> tuple[Any, ...]:
        """Maps a source index, of ints or of arrays, to the packed index."""

        def digit(factor: Factor) -> Any:
            below = extent(self.splits[factor.dim][factor.level + 1 :])
            quotient = index[factor.dim] // below
            return quotient % factor.size if factor.level else quotient

        return tuple(
            sum(digit(f) * extent(axis[i + 1 :]) for i, f in enumerate(axis)) for axis in self.axes
        )

    def source_index(self, packed_index: Sequence[int]) -> tuple[int, ...] | None:
        """The inverse of `packed_index`, or None in the padding."""
        index = [0] * len(self.shape)
        for position, axis in zip(packed_index, self.axes, strict=True):
            for factor in reversed(axis):
                position, digit = divmod(position, factor.size)
                index[factor.dim] += digit * extent(self.splits[factor.dim][factor.level + 1 :])
        return tuple(index) if all(map(operator.lt, index, self.shape)) else None

    def insert_dim(self, size: Size, dim: int, axis: int) -> Layout:
        """Adds an untiled source dimension at `dim` that lands at packed `axis`."""
        axes = [tuple(f._replace(dim=f.dim + (f.dim >= dim)) for f in group) for group in self.axes]
        axes.insert(axis, (Factor(dim, 0, size),))
        return Layout((*self.shape[:dim], size, *self.shape[dim:]), tuple(axes))

    def __repr__(self) -> str:
        """As a pattern: `a=129:(a0=17 a1=8) b=4 -> a0 b a1` pads 129 to 17 * 8."""

        def name(factor: Factor) -> str:
            level = factor.level if len(self.splits[factor.dim]) > 1 else ""
            return f"{_letter(factor.dim)}{level}"

        def source(dim: int) -> str:
            text, split = f"{_letter(dim)}={self.shape[dim]}", self.splits[dim]
            if len(split) <= 1 and dim not in self.padded_dims:
                return text
            return f"{text}:({' '.join(f'{name(f)}={f.size}' for f in split)})"

        def packed(axis: tuple[Factor, ...]) -> str:
            text = " ".join(map(name, axis))
            return text if len(axis) == 1 else f"({text})"

        sources = map(source, range(len(self.shape)))
        return " ".join([*sources, "->", *map(packed, self.axes)])


def extent(factors: Iterable[Factor]) -> Size:
    return math.prod(factor.size for factor in factors)


def ceil_div(size: Size, tile: Size) -> Size:
    # Of the usual spellings, only this one simplifies for symbolic sizes.
    return size // tile if size % tile == 0 else -(-size // tile)


def format_shape(shape: Iterable[Size]) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _letter(dim: int) -> str:
    return chr(ord("a") + dim % 26) * (dim // 26 + 1)
