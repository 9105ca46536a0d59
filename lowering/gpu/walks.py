"""How the threads of a block cover one side of their section."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jaxpack.lowering.gpu import tuning


class Sum(NamedTuple):
    """A weighted sum of the section's counters and of an element's indices within it."""

    counters: tuple[int, ...]
    indices: tuple[int, ...]


class Bound(NamedTuple):
    value: Sum
    limit: int


@dataclasses.dataclass(frozen=True)
class Side:
    """Where a section's elements lie in one array, and in shared memory. All is in units."""

    spans: tuple[int, ...]
    address: Sum
    shared: tuple[int, ...]
    edges: tuple[Bound, ...]  # An element past one of these is not in the array.
    padding: tuple[Bound, ...]  # One past these is in the packed array only.
    alignment: int  # It divides the start and the length of every run.
    grain: int = 1  # Each address and each place is rounded down to a multiple of this.


@dataclasses.dataclass(frozen=True)
class Walk:
    """At each step, the threads move a box of elements, a vector for each in turn."""

    side: Side
    vector: int
    box: tuple[int, ...]

    @property
    def threads(self) -> int:
        return math.prod(self.box) // self.vector

    @property
    def steps(self) -> list[tuple[int, ...]]:
        """The first indices of each step's box."""
        starts = (
            range(0, span, size) for span, size in zip(self.side.spans, self.box, strict=True)
        )
        return list(itertools.product(*starts))

    @property
    def edges(self) -> tuple[Bound, ...]:
        """Also the section's own, which the last box may cross."""
        spans, nothing = self.side.spans, (0,) * len(self.side.address.counters)
        own = (
            Bound(Sum(nothing, tuple(int(i == axis) for i in range(len(spans)))), span)
            for axis, span in enumerate(spans)
        )
        return (*self.side.edges, *own)


def walks(side: Side, unit: int) -> Iterator[Walk]:
    """For each length of vector, the walk with the fewest steps."""
    vector = math.gcd(side.alignment, tuning.WIDEST_ACCESS // unit)
    while vector >= side.grain:
        if box := _box(side.spans, vector):
            yield Walk(side, vector, box)
        vector //= 2


def _box(spans: Sequence[int], vector: int) -> tuple[int, ...] | None:
    room = tuning.THREADS * vector
    for axis in reversed(range(len(spans))):
        inner, span = math.prod(spans[axis + 1 :]), spans[axis]
        if inner * span > room:
            sizes = [size for size in range(1, room // inner + 1) if inner * size % vector == 0]
            if not sizes or inner * span % vector:
                return None
            # Whole warps keep their accesses aligned.
            best = min(sizes, key=lambda n: (-(-span // n), inner * n % (8 * vector) > 0, n))
            return (*[1] * axis, best, *spans[axis + 1 :])
    return tuple(spans)


def digits(number: Any, sizes: Sequence[int]) -> list[Any]:
    """The indices of the `number`th element of an array of `sizes`."""
    found = []
    for size in reversed(sizes):
        found.append(number % size if size > 1 else 0)
        number = number // size if size > 1 else number
    return found[::-1]


def dot(weights: Sequence[int], values: Sequence[Any]) -> Any:
    return sum(value * weight for weight, value in zip(weights, values, strict=True) if weight)
