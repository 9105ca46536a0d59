"""Keeping the junk in a packed array's padding out of results and gradients.

A zero cotangent times junk can be NaN. So wherever padding has a real source, as in a
broadcast or a user's array, the way back to that source is cut off.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxpack import _sharding
from jaxpack._algebra import ungrouped
from jaxpack._layout import Layout, extent
from jaxpack._mask import real_mask
from jaxpack.rewrites import build
from jaxpack.rewrites.graph import Graph, Node, Value

# After this many fused ops a loop is compute-bound, and a stored mask pays.
_LONG_CHAIN = 8


def mask(graph: Graph, y: Value, layout: Layout) -> Value:
    sharding, stored = _sharding.explicit_sharding(y.aval), _ends_long_chain(y)
    key = (real_mask, layout, sharding, stored)
    if key not in graph.cache:
        graph.cache[key] = graph.call(real_mask, layout=layout, sharding=sharding, stored=stored)
    return graph.cache[key]


def refill(graph: Graph, y: Value, layout: Layout, padding: Value) -> Value:
    """The packed array `y` with `padding` in its padding."""
    if not layout.pads:
        return y
    filler = build.broadcast(graph, padding, y.aval, ())
    return graph.call(lax.select, mask(graph, y, layout), y, filler)


def refill_result(graph: Graph, y: Value, layout: Layout, padding: Value) -> Value:
    """`refill` for a result. An argument is copied, and then only its padding is written."""
    is_whole = not any(y.aval.sharding.spec.partitions)
    if y.producer or not (is_whole and layout.is_static and layout == ungrouped(layout)):
        return refill(graph, y, layout, padding)
    return graph.call(_overwritten, y, padding, layout=layout)


def shield(graph: Graph, y: Value, layout: Layout) -> Value:
    """`y` itself, except that no gradient comes back through its padding."""
    if not layout.pads or y.is_constant or not jax.dtypes.issubdtype(y.aval.dtype, np.inexact):
        return y
    shielded = graph.call(_shielded, y, layout=layout)
    shielded.shields = layout
    return shielded


def shielded_once(graph: Graph, node: Node, operands: list[Value], layout: Layout) -> Value | None:
    """`op(y, shield(b))` to `shield(op(y, b))`, for a sum or a product with a broadcast.

    A shield on a broadcast makes a masked copy of the cotangent for its reduction alone.
    On the result, the mask is part of the one cotangent that all operands share.
    """
    bare = [y.producer.inputs[0] if y.producer and y.shields == layout else y for y in operands]
    if bare == operands or node.outputs[0].aval.dtype != operands[0].aval.dtype:
        return None
    if node.name in ("add", "sub"):
        return shield(graph, graph.call(getattr(lax, node.name), *bare), layout)
    repeated = [y for y in bare if y.op == "broadcast_in_dim" and y not in operands]
    others = [y for y in bare if y not in repeated and y.aval.shape]
    if node.name != "mul" or (len(repeated), len(others)) != (1, 1):
        return None
    return shield(graph, graph.call(_scaled, *others, *repeated, layout=layout), layout)


def _ends_long_chain(y: Value) -> bool:
    reached = {y}
    for _ in range(_LONG_CHAIN):
        nodes = filter(None, (value.producer for value in reached))
        reached = {x for node in nodes for x in node.inputs if x.aval == y.aval}
    return bool(reached)


def _overwritten(y: jax.Array, padding: jax.Array, *, layout: Layout) -> jax.Array:
    for starts, sizes in _padding_boxes(layout):
        y = lax.dynamic_update_slice(y, lax.broadcast(padding, sizes), starts)
    return y


def _padding_boxes(layout: Layout) -> Iterator[tuple[list[int], list[int]]]:
    """The starts and sizes of boxes that cover the padding. Each axis has one factor."""
    for dim in layout.padded_dims:
        starts, sizes, left = [0] * len(layout.axes), list(layout.packed_shape), layout.shape[dim]
        for level, factor in enumerate(layout.splits[dim]):
            axis = layout.factors.index(factor)
            full, left = divmod(left, extent(layout.splits[dim][level + 1 :]))
            starts[axis] = full + bool(left)
            sizes[axis] = factor.size - starts[axis]
            if sizes[axis]:
                yield starts.copy(), sizes.copy()
            if not left:
                break
            starts[axis], sizes[axis] = full, 1


def _shielded(y: jax.Array, *, layout: Layout) -> jax.Array:
    identity = jax.custom_jvp(lambda y: y)

    @identity.defjvp
    def mask_tangent(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        return identity(*primals), _cleared(tangents[0], layout)

    return identity(y)


def _scaled(y: jax.Array, scale: jax.Array, *, layout: Layout) -> jax.Array:
    """A product in which a zero cotangent gives `scale` a zero gradient, whatever the junk."""
    product = jax.custom_jvp(lambda y, scale: y * scale)

    def without_junk(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        (y, scale), (dy, dscale) = primals, tangents
        if isinstance(dscale, SymbolicZero):
            return product(y, scale), _cleared(dy, layout) * scale
        # That gradient's sum needs y and the cotangent in memory. The barriers make the
        # other loops read them too, where XLA would compute them again from the start.
        y = lax.optimization_barrier(_cleared(y, layout))
        tangent = y * dscale
        if not isinstance(dy, SymbolicZero):
            tangent += _cleared(dy, layout) * scale
        return product(y, scale), lax.optimization_barrier(tangent)

    product.defjvp(without_junk, symbolic_zeros=True)
    return product(y, scale)


def _cleared(y: jax.Array, layout: Layout) -> jax.Array:
    is_real = real_mask(layout, _sharding.explicit_sharding(y), stored=True)
    return lax.select(is_real, y, lax.full_like(y, 0))
