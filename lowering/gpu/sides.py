"""A section as the source and as the packed array hold it. Shared memory follows the source."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from jaxpack._layout import Factor, Layout, ceil_div, extent
from jaxpack.lowering.gpu.sections import Section
from jaxpack.lowering.gpu.walks import Bound, Side, Sum

_Weights: TypeAlias = Mapping[Factor, int]


class Sides(NamedTuple):
    """Both sides of a layout's sections.

    Attributes:
      layout: In units.
      section: What one block moves.
      order: The factors, as the counters of the sections list them.
      grain: If above 1, the source is read in aligned vectors of so many units that cover its
        rows. Shared memory then holds each row at the same offset from a vector's start.
      gap: The spare vectors after each such row, which move the next to other banks.
    """

    layout: Layout
    section: Section
    order: Sequence[Factor]
    grain: int = 1
    gap: int = 0

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(ceil_div(factor.size, self.section[factor]) for factor in self.order)

    def source(self) -> Side:
        shape, groups = self.layout.shape, self._groups()
        spans, strides, edges = [], [], []
        for group in groups:
            dim, inner = group[0], math.prod(shape[dim] for dim in group[1:])
            spans.append(self._span(dim) * inner)
            strides.append(math.prod(shape[group.stop :]))
            starts = self._counters({f: inner * self._weight(f) for f in self.layout.splits[dim]})
            indices = tuple(int(each == group) for each in groups)
            edges.append(Bound(Sum(starts, indices), shape[dim] * inner))
        address = Sum(self._counters(self._strides()), tuple(strides))
        alignment = math.gcd(spans[-1], edges[-1].limit)
        if self.grain > 1:
            spill = self.grain - math.gcd(alignment, self.grain)
            spans[-1], alignment = _round_up(spans[-1] + spill, self.grain), self.grain
            edges[-1] = edges[-1]._replace(limit=edges[-1].limit + spill)
            edges.append(Bound(address, _round_up(math.prod(shape), self.grain)))
        shared = self._shared_strides(spans, strides)
        return Side(tuple(spans), address, shared, tuple(edges), (), alignment, self.grain)

    def packed(self, source: Side, packs: bool) -> Side:
        layout, factors = self.layout, self.layout.factors
        spans = tuple(self.section[factor] for factor in factors)

        def total(weights: _Weights) -> Sum:
            return Sum(self._counters(weights), tuple(weights.get(f, 0) for f in factors))

        address = total({f: extent(factors[i + 1 :]) for i, f in enumerate(factors)})
        steps = [
            stride * math.prod(layout.shape[dim + 1 : group.stop])
            for group, stride in zip(self._groups(), source.shared, strict=True)
            for dim in group
        ]
        shared = tuple(self._weight(factor) * steps[factor.dim] for factor in factors)
        edges = tuple(Bound(total({factor: 1}), factor.size) for factor in factors)
        # An unpack may put padding in shared memory, where that has room for it.
        padding = tuple(
            Bound(total({f: self._weight(f) for f in layout.splits[dim]}), layout.shape[dim])
            for dim in layout.padded_dims
            if packs or self._is_whole(dim)
        )
        cut = max((i for i, f in enumerate(factors) if spans[i] < f.size), default=0)
        alignment = math.gcd(math.prod(spans[cut:]), extent(factors[cut:]))
        return Side(spans, address, shared, edges, padding, alignment)

    def _groups(self) -> list[range]:
        """The source's dimensions. One that the section spans continues the one before it."""
        rank = len(self.layout.shape)
        leads = [dim for dim in range(rank) if dim == 0 or not self._is_whole(dim)]
        return [range(*ends) for ends in itertools.pairwise([*leads, rank])]

    def _shared_strides(self, spans: Sequence[int], strides: Sequence[int]) -> tuple[int, ...]:
        shared, size = [1], spans[-1] + self.gap * self.grain
        for span, stride in zip(spans[-2::-1], strides[-2::-1], strict=True):
            shared.insert(0, size + (stride - size) % self.grain)
            size = span * shared[0]
        return tuple(shared)

    def _is_whole(self, dim: int) -> bool:
        return all(self.section[factor] == factor.size for factor in self.layout.splits[dim])

    def _span(self, dim: int) -> int:
        if self._is_whole(dim):
            return self.layout.shape[dim]
        return math.prod(self.section[factor] for factor in self.layout.splits[dim])

    def _weight(self, factor: Factor) -> int:
        """How many indices of its dimension one step of `factor` covers."""
        return int(extent(self.layout.splits[factor.dim][factor.level + 1 :]))

    def _strides(self) -> _Weights:
        """Of the factors, in the source."""
        shape = self.layout.shape
        return {f: self._weight(f) * math.prod(shape[f.dim + 1 :]) for f in self.order}

    def _counters(self, weights: _Weights) -> tuple[int, ...]:
        return tuple(weights.get(factor, 0) * self.section[factor] for factor in self.order)


def _round_up(size: int, multiple: int) -> int:
    return size + -size % multiple
