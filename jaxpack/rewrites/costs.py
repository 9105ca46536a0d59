"""Estimating the bytes that layout changes move, as ops join a packed region."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from typing import Any

from jaxpack._algebra import canonical
from jaxpack._layout import Layout
from jaxpack.rewrites.constants import is_computable
from jaxpack.rewrites.crossings import Crossing
from jaxpack.rewrites.graph import Node, Value

_SYMBOLIC_SIZE = 1024  # Stands in for a size that is not known yet.
# A fused op costs about this share of a pass over memory for each byte it computes.
_FUSED_OP = 0.1


class Ledger:
    """The saving from running a growing set of ops on packed arrays."""

    def __init__(self, packs: Mapping[Value, list[Layout]], constant_bytes_left: int) -> None:
        """`packs` has, for each value, the layouts that the program packs it to."""
        self._packs = packs
        self.saving = 0.0
        self._constant_bytes_left = constant_bytes_left
        self._accounts: dict[Value, _Account] = {}

    def add(self, node: Node, crossing: Crossing, needs: list[tuple[Value, Layout]]) -> None:
        """`needs` are the packed arrays that the node's packed form reads."""
        result = node.outputs[0]
        touched = {value: self._account(value) for value in (*node.inputs, result, *dict(needs))}
        self.saving += sum(account.cost() for account in touched.values())
        for value in dict.fromkeys(node.inputs):
            touched[value].plain_users -= 1
        for value, frame in needs:
            if not (
                is_computable(value) and _bytes(frame, value.aval)[1] <= self._constant_bytes_left
            ):
                touched[value].wanted.add(canonical(frame))
        touched[result].home = canonical(crossing.result)
        self.saving -= sum(account.cost() for account in touched.values())
        sides = ((crossing.result, result), (crossing.operands[0], node.inputs[0]))
        sizes = [_bytes(frame, value.aval) for frame, value in sides]
        self.saving -= _FUSED_OP * max(packed - source for source, packed in sizes)
        self.saving -= crossing.extra_passes * 2 * sizes[1][1]

    def _account(self, value: Value) -> _Account:
        if value not in self._accounts:
            self._accounts[value] = _Account(value, self._packs.get(value, []))
        return self._accounts[value]


class _Account:
    """In which layouts one value is made and used."""

    def __init__(self, value: Value, packs: list[Layout]) -> None:
        self.aval = value.aval
        producer = value.producer
        self.home = (
            canonical(producer.params["layout"]) if producer and value.op == "unpack" else None
        )
        self.wanted = set(map(canonical, packs))
        self.plain_users = len(value.users) - len(packs)

    def cost(self) -> float:
        foreign = self.wanted - {self.home}
        cost = sum(_change_cost(frame, self.aval) for frame in foreign)
        if self.home and (foreign or self.plain_users):
            cost += _change_cost(self.home, self.aval)
        return cost


def _change_cost(layout: Layout, aval: Any) -> float:
    return 0.0 if layout.is_reshape else sum(_bytes(layout, aval))


def _bytes(layout: Layout, aval: Any) -> tuple[float, float]:
    """The size of the source and of the packed array."""
    source, packed = _elements(layout)
    return source * aval.dtype.itemsize, packed * aval.dtype.itemsize


@functools.lru_cache(maxsize=4096)
def _elements(layout: Layout) -> tuple[int, int]:
    source = [size if isinstance(size, int) else _SYMBOLIC_SIZE for size in layout.shape]
    pairs = zip(source, layout.padded_shape, strict=True)
    return math.prod(source), math.prod(full if isinstance(full, int) else n for n, full in pairs)
