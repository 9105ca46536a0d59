"""What each thread does. It is written against `Thread`, so that tests can run it on a CPU."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.plan import Plan
from jaxpack.lowering.gpu.walks import Bound, Sum, Walk, digits, dot


class Thread(Protocol):
    """Addresses are in bytes, and aligned to the size of their access.

    Integers have Python's operators. A mask is the result of a comparison, or None for always.
    """

    index: Any
    block: Any

    def load(self, memory: Any, address: Any, size: int, mask: Any) -> Any: ...
    def store(self, memory: Any, address: Any, data: Any, mask: Any) -> None: ...
    def join(self, parts: Sequence[Any]) -> Any: ...
    def split(self, data: Any, count: int) -> Sequence[Any]: ...
    def select(self, mask: Any, chosen: Any, otherwise: Any) -> Any: ...
    def wait_for_block(self) -> None: ...
    def offset(self, address: Any, constant: int) -> Any: ...


class _Access(NamedTuple):
    """A thread's vector at one step."""

    address: Any
    mask: Any
    places: list[Any]  # Of its parts in shared memory.
    are_real: list[Any]  # For each part, the mask of not being padding.


def move_section(
    plan: Plan, thread: Thread, operand: Any, result: Any, shared: Any, padding: Any
) -> None:
    """`padding` is one unit of the padding value, if the plan packs and pads."""
    source = plan.source, list(_accesses(plan, plan.source, thread, 1))
    packed = plan.packed, list(_accesses(plan, plan.packed, thread, plan.packed.vector))
    (reader, reads), (writer, writes) = (source, packed) if plan.packs else (packed, source)
    # All loads come first, so that they wait for memory together.
    size = reader.vector * plan.unit
    vectors = [thread.load(operand, read.address, size, read.mask) for read in reads]
    for read, vector in zip(reads, vectors, strict=True):
        parts = thread.split(vector, len(read.places))
        for part, place, is_real in zip(parts, read.places, read.are_real, strict=True):
            thread.store(shared, place, part, _all([read.mask, is_real]))
    thread.wait_for_block()
    for write in writes:
        size, parts = writer.vector * plan.unit // len(write.places), []
        for place, is_real in zip(write.places, write.are_real, strict=True):
            part = thread.load(shared, place, size, write.mask)
            parts.append(part if is_real is None else thread.select(is_real, part, padding))
        thread.store(result, write.address, thread.join(parts), write.mask)


def _accesses(plan: Plan, walk: Walk, thread: Thread, parts: int) -> Iterator[_Access]:
    """Each step only adds constants to what a thread works out once."""
    side, unit = walk.side, plan.unit
    counters = digits(thread.block, plan.counts)
    indices = [digits(thread.index * walk.vector + part, walk.box) for part in range(parts)]
    zero = thread.index * 0
    is_active = thread.index < walk.threads if walk.threads < tuning.THREADS else None
    origin, grain = plan.source.side.address, plan.source.side.grain
    # How far into an aligned vector the section starts, and so does its copy in shared memory.
    lead = (zero + dot(origin.counters, counters)) % grain
    places = [(lead + dot(side.shared, index)) * unit for index in indices]

    @functools.cache
    def value(total: Sum, part: int) -> Any:
        return zero + dot(total.counters, counters) + dot(total.indices, indices[part])

    def within(bounds: Sequence[Bound], step: Sequence[int], part: int) -> Iterator[Any]:
        for bound in bounds:
            limit = bound.limit - dot(bound.value.indices, step)
            most = dot(bound.value.counters, [count - 1 for count in plan.counts])
            if most + dot(bound.value.indices, [size - 1 for size in walk.box]) >= limit:
                yield value(bound.value, part) < max(limit, 0)

    def offset(address: Any, constant: int) -> Any:
        if side.grain == 1:
            return thread.offset(address, constant)
        return (address + constant) // (grain * unit) * (grain * unit)

    def in_shared(place: Any, moved: int) -> Any:
        if not plan.swizzle.mask:
            return offset(place, moved)
        return plan.swizzle(place + moved if side.grain == 1 else offset(place, moved))

    start = value(side.address, 0) * unit
    for step in walk.steps:
        moved = dot(side.shared, step) * unit
        yield _Access(
            offset(start, dot(side.address.indices, step) * unit),
            _all([is_active, *within(walk.edges, step, 0)]),
            [in_shared(place, moved) for place in places],
            [_all(list(within(side.padding, step, part))) for part in range(parts)],
        )


def _all(masks: Sequence[Any]) -> Any:
    known = [mask for mask in masks if mask is not None]
    return functools.reduce(operator.and_, known) if known else None
