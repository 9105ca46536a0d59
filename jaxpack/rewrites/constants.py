"""Layout changes of values that are known before the program runs."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from jaxpack._op_kinds import LAYOUT_CHANGES
from jaxpack.rewrites import build, junk, views
from jaxpack.rewrites.context import Context, Proposal
from jaxpack.rewrites.graph import Graph, Node, Value, bound_value


def fold_splat(node: Node, context: Context) -> Proposal | None:
    """A pack or unpack of a broadcast scalar, to a broadcast. No array is built.

    Padding with other bits than the scalar's, or traced, is selected in.
    """
    scalar = _broadcast_scalar(node.inputs[0]) if node.name in LAYOUT_CHANGES else None
    if scalar is None:
        return None

    def splat(graph: Graph) -> Value:
        y = build.broadcast(graph, scalar, node.outputs[0].aval, ())
        if len(node.inputs) == 1 or are_same_scalar(scalar, node.inputs[1]):
            return y
        return junk.refill(graph, y, node.params["layout"], node.inputs[1])

    return splat


def fold_constant(node: Node, context: Context) -> Proposal | None:
    """A pack or unpack of a constant, to its result, while `constant_limit` lasts."""
    if node.name not in LAYOUT_CHANGES or not all(map(is_computable, node.inputs)):
        return None
    aval = node.outputs[0].aval
    size = aval.size * aval.dtype.itemsize
    operand, *padding = node.inputs
    source = id(operand.bound) if operand.producer is None else operand
    key = (node.name, node.params["layout"], source, *map(_bits, padding))
    if key not in context.folded and size > context.constant_bytes_left:
        excess = size - context.constant_bytes_left
        node.why_kept = f"folding this constant would pass constant_limit by {excess} bytes"
        return None

    def folded(graph: Graph) -> Value:
        if key not in context.folded:
            context.constant_bytes_left -= size
            # The operand is kept too, so that its id is not given to another.
            context.folded[key] = evaluate(node.outputs[0]), operand
        return bound_value(context.folded[key][0], aval)

    return folded


def is_computable(value: Value) -> bool:
    # Inside shard_map, nothing can run until the whole map does.
    return value.is_constant and not jax.sharding.get_abstract_mesh().manual_axes


def evaluate(target: Value) -> Any:
    """The array that a computable value holds."""
    known: dict[Value, Any] = {}
    pending = [target]
    with jax.ensure_compile_time_eval(), jax.debug_nans(False):
        while pending:
            value = pending[-1]
            node = value.producer
            missing = [each for each in node.inputs if each not in known] if node else []
            if missing:
                pending += missing
            elif pending.pop() not in known:
                operands = [known[each] for each in node.inputs] if node else []
                known[value] = node.callable()(*operands)[0] if node else value.bound
    return known[target]


def are_same_scalar(first: Value, second: Value) -> bool:
    """Whether two scalars have the same bits, so that -0.0 is not 0.0 and NaN is NaN."""
    return first is second or (_bits(first) is not None and _bits(first) == _bits(second))


def _bits(scalar: Value) -> bytes | None:
    dtype = scalar.aval.dtype
    if scalar.producer and scalar.op in ("convert_element_type", "pvary"):
        # jnp.pad's usual operand, read without compiling anything.
        operand = scalar.producer.inputs[0]
        if operand.is_constant and _bits(operand) == bytes(operand.aval.dtype.itemsize):
            return np.zeros(()).astype(dtype).tobytes()
    if scalar.is_constant and not scalar.producer:
        return np.asarray(scalar.bound, dtype).tobytes()
    return np.asarray(evaluate(scalar), dtype).tobytes() if is_computable(scalar) else None


def _broadcast_scalar(value: Value) -> Value | None:
    while value.aval.shape:
        node = value.producer
        if not node or not (
            node.name in ("broadcast_in_dim", "transpose") or views.is_reshape(node)
        ):
            return None
        value = node.inputs[0]
    return value
