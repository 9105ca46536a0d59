"""A section as the source and as the packed array hold it. Shared memory follows the source."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from jaxpack._layout import Factor, Layout, extent
from jaxpack.lowering.gpu.sections import Section
from jaxpack.lowering.gpu.walks import Bound, Side, Sum

_Weights: TypeAlias = Mapping[Factor, int]


class Sides(NamedTuple):
    """`order` lists the factors as the counters of the sections do."""

    layout: Layout
    section: Section
    order: Sequence[Factor]

    @property
    def counts(self) -> tuple[int, ...]:
        return tuple(-(-factor.size // self.section[factor]) for factor in self.order)

    def source(self) -> Side:
        shape = self.layout.shape
        # A dimension that the section spans continues the one before it.
        leads = [dim for dim in range(len(shape)) if dim == 0 or not self._is_whole(dim)]
        spans, strides, edges = [], [], []
        for dim, end in zip(leads, [*leads[1:], len(shape)], strict=True):
            inner = math.prod(shape[dim + 1 : end])
            spans.append(self._span(dim) * inner)
            strides.append(math.prod(shape[end:]))
            starts = self._counters({f: inner * self._weight(f) for f in self.layout.splits[dim]})
            indices = tuple(int(lead == dim) for lead in leads)
            edges.append(Bound(Sum(starts, indices), shape[dim] * inner))
        starts = self._counters(self._strides(shape))
        shared = tuple(math.prod(spans[axis + 1 :]) for axis in range(len(spans)))
        alignment = math.gcd(spans[-1], edges[-1].limit)
        return Side(tuple(spans), Sum(starts, tuple(strides)), shared, tuple(edges), (), alignment)

    def packed(self, packs: bool) -> Side:
        layout, factors = self.layout, self.layout.factors
        spans = tuple(self.section[factor] for factor in factors)

        def total(weights: _Weights) -> Sum:
            return Sum(self._counters(weights), tuple(weights.get(f, 0) for f in factors))

        address = total({f: extent(factors[i + 1 :]) for i, f in enumerate(factors)})
        shared = total(self._strides([self._span(dim) for dim in range(len(layout.shape))])).indices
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

    def _is_whole(self, dim: int) -> bool:
        return all(self.section[factor] == factor.size for factor in self.layout.splits[dim])

    def _span(self, dim: int) -> int:
        if self._is_whole(dim):
            return self.layout.shape[dim]
        return math.prod(self.section[factor] for factor in self.layout.splits[dim])

    def _weight(self, factor: Factor) -> int:
        """How many indices of its dimension one step of `factor` covers."""
        return int(extent(self.layout.splits[factor.dim][factor.level + 1 :]))

    def _strides(self, shape: Sequence[int]) -> _Weights:
        """Of the factors, in an unpacked array of `shape`."""
        return {f: self._weight(f) * math.prod(shape[f.dim + 1 :]) for f in self.order}

    def _counters(self, weights: _Weights) -> tuple[int, ...]:
        return tuple(weights.get(factor, 0) * self.section[factor] for factor in self.order)
