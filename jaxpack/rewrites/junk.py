"""Keeping the junk in a packed array's padding out of results and gradients.

A zero cotangent times junk can be NaN. So wherever padding has a real source, as in a
broadcast or a user's array, the way back to that source is cut off.
"""

from __future__ import annotations

import functools
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.custom_derivatives import SymbolicZero

from jaxpack import _sharding
from jaxpack._layout import Layout
from jaxpack._mask import real_mask
from jaxpack.rewrites import build
from jaxpack.rewrites.graph import Graph, Node, Value

_mask = functools.partial(real_mask, stored=True)


def mask(graph: Graph, y: Value, layout: Layout) -> Value:
    key = (_mask, layout, _sharding.explicit_sharding(y.aval))
    if key not in graph.cache:
        graph.cache[key] = graph.call(_mask, layout=layout, sharding=key[2])
    return graph.cache[key]


def refill(graph: Graph, y: Value, layout: Layout, padding: Value) -> Value:
    """The packed array `y` with `padding` in its padding."""
    if not layout.pads:
        return y
    filler = build.broadcast(graph, padding, y.aval, ())
    return graph.call(lax.select, mask(graph, y, layout), y, filler)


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
    return lax.select(_mask(layout, _sharding.explicit_sharding(y)), y, lax.full_like(y, 0))
