"""Adding layout changes and their companions to a graph."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np
from jax import lax

from jaxpack import _sharding
from jaxpack._layout import Layout, Shape
from jaxpack._primitives import pack_p, unpack_p, vary_alike
from jaxpack.rewrites.graph import Graph, Node, Value, bound_value


def pack(graph: Graph, x: Value, layout: Layout, strategy: str, padding: Value | None) -> Value:
    """`x` packed. Without `padding`, the padding is junk."""
    aval = _sharding.packed_aval(x.aval, layout)
    if layout.is_reshape:
        return reshape(graph, x, aval)
    # Ones, because fewer ops turn them into NaN, and every dtype has a nonzero.
    operands = [x, padding or scalar(1, x.aval.dtype)][: 1 + layout.pads]
    if padding and layout.pads and padding.aval.manual_axis_type != x.aval.manual_axis_type:
        operands[1] = graph.call(_varying_like, padding, x)
    node = Node(pack_p, _params(layout, strategy), operands, graph.origin)
    node.has_junk_padding = padding is None
    return graph.add(node, [aval])[0]


def unpack(graph: Graph, y: Value, layout: Layout, strategy: str, is_junk: bool = False) -> Value:
    aval = _sharding.source_aval(y.aval, layout)
    if layout.is_reshape:
        return reshape(graph, y, aval)
    node = Node(unpack_p, _params(layout, strategy), [y], graph.origin)
    node.has_junk_padding = is_junk
    return graph.add(node, [aval])[0]


def reshape(graph: Graph, x: Value, like: Any) -> Value:
    """`x` with the shape and sharding of the type `like`."""
    while x.producer and x.op == "reshape" and x.producer.params["dimensions"] is None:
        x = x.producer.inputs[0]
    if x.aval.shape == like.shape and x.aval.sharding == like.sharding:
        return x
    sharding = _sharding.explicit_sharding(like) or (
        _sharding.explicit_sharding(x.aval) and like.sharding
    )
    return graph.call(lax.reshape, x, new_sizes=like.shape, out_sharding=sharding)


def broadcast(graph: Graph, x: Value, like: Any, axes: tuple[int, ...]) -> Value:
    if x.aval.shape == like.shape:
        return x
    sharding = _sharding.explicit_sharding(like)
    return graph.call(
        lax.broadcast_in_dim, x, shape=like.shape, broadcast_dimensions=axes, out_sharding=sharding
    )


def scalar(number: Any, dtype: Any) -> Value:
    return bound_value(np.asarray(number).astype(dtype), jax.core.ShapedArray((), dtype))


def fits_sharding(source: Any, layout: Layout) -> bool:
    """Whether an array of type `source` can be packed without moving its shards."""
    spec = source.sharding.spec
    if spec.unreduced or spec.reduced or source.manual_axis_type.unreduced:
        return False
    if not any(spec.partitions):
        return True
    try:
        return _sharding.source_aval(_sharding.packed_aval(source, layout), layout) == source
    except ValueError:
        return False


def _params(layout: Layout, strategy: str) -> dict[str, Any]:
    if strategy == "update_slice" and not layout.is_pad_like:
        strategy = "portable"
    return {"layout": layout, "strategy": strategy}


def _varying_like(padding: jax.Array, x: jax.Array) -> jax.Array:
    return vary_alike(x, padding)[1]


def with_shape(aval: Any, shape: Shape) -> Any:
    """An unsharded type like `aval`."""
    spec = aval.sharding.spec.update(partitions=(None,) * len(shape))
    return aval.update(shape=shape, sharding=aval.sharding.update(spec=spec))
