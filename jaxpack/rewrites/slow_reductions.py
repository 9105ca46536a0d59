"""What a large reduction costs on a CPU because it runs packed."""

from __future__ import annotations

import math

import jax

from jaxpack import _sharding
from jaxpack._layout import Layout
from jaxpack.lowering import tuning
from jaxpack.rewrites import stages
from jaxpack.rewrites.graph import Node, Value

# XLA reduces and broadcasts slowly over an innermost run of up to this many elements.
_LONGEST_SLOW_RUN = 8
_LONGEST_SLOW_KEPT_RUN = 4  # For a sum of words.
# From this length, the stages of a sum of words repay the slow broadcast of its result.
_SHORTEST_QUICK_ROW = 128
_SLOW_PASSES = 4  # More than an unpack and a pack around it.


def extra_passes(node: Node, frame: Layout, axes: tuple[int, ...], refills: bool) -> int:
    """In copies of the packed operand. If the reduction `refills` that, XLA stores it."""
    x = node.inputs[0]
    if x.producer and x.op == "convert_element_type" and len(x.users) == 1:
        x = x.producer.inputs[0]  # `jnp.sum` widens narrow types.
    if jax.default_backend() != "cpu" or not frame.is_static:
        return 0
    width = x.aval.dtype.itemsize
    if math.prod(frame.packed_shape) * width <= tuning.MOST_FUSED_BYTES:
        return 0
    # A sum of bytes is one loop, which takes in an unpack for less than it takes in tiles.
    is_slow = (width == 1 and node.name == "reduce_sum") or _has_slow_run(node, x, frame, axes)
    return int(refills) + _SLOW_PASSES * is_slow


def _has_slow_run(node: Node, x: Value, frame: Layout, axes: tuple[int, ...]) -> bool:
    dims, packed = node.params["axes"], _sharding.packed_aval(node.inputs[0].aval, frame)
    run, is_reduced = stages.innermost_run(packed, axes)
    sums_words = node.name == "reduce_sum" and x.aval.dtype.itemsize >= tuning.WORD
    longest = _LONGEST_SLOW_KEPT_RUN if sums_words and not is_reduced else _LONGEST_SLOW_RUN
    if run > longest:
        return False
    if not stages.has_stages(node.name, packed, axes):
        return True
    # An operand with other users usually meets the result again, as in a norm or a softmax.
    is_long = math.prod(frame.shape[dim] for dim in dims) >= _SHORTEST_QUICK_ROW
    return len(x.users) > 1 and not (sums_words and is_reduced and is_long)
