"""Crossing a call with a custom derivative that is not elementwise, such as a softmax."""

from __future__ import annotations

import math
from typing import Any

import jax

from jaxpack import _primitives, _sharding
from jaxpack._layout import Layout
from jaxpack._op_kinds import LAYOUT_CHANGES
from jaxpack.rewrites import build, lifting
from jaxpack.rewrites.context import Context
from jaxpack.rewrites.crossings import Crossing
from jaxpack.rewrites.graph import Graph, Node, Value


def cross_call(node: Node, frame: Layout, context: Context) -> Crossing | None:
    """`f(unpack(y))` to `unpack(g(y))`, if optimising `g = pack . f . unpack` removes both."""
    if node.name != "custom_jvp_call" or node.function or len(node.inputs + node.outputs) != 2:
        return None
    aval, params = node.inputs[0].aval, node.params
    if node.has_effects or aval != node.outputs[0].aval or not build.fits_sharding(aval, frame):
        return None
    if not lifting.has_plain_derivative(node.name, params, [aval]):
        return None
    like = _sharding.packed_aval(aval, frame)
    if (node, frame) not in context.packed_bodies:
        context.packed_bodies[node, frame] = _packed_body(
            params["call_jaxpr"], like, frame, context
        )
    body = context.packed_bodies[node, frame]
    if body is None:
        return None

    def apply(graph: Graph, operands: list[Value]) -> Value:
        packed = Node(node.primitive, params, operands, node.origin)
        packed.function = lifting.lifted(
            node.name, params, node.callable(), [aval], frame, body.run
        )
        return graph.add(packed, [like])[0]

    return Crossing("propagate_through_call", [frame], frame, apply)


def _packed_body(body: Any, like: Any, frame: Layout, context: Context) -> Graph | None:
    def on_packed(y: jax.Array) -> jax.Array:
        x = _primitives.unpack(y, layout=frame, strategy="auto")
        (result,) = jax.core.eval_jaxpr(body.jaxpr, body.consts, x)
        return _primitives.pack(result, layout=frame, strategy="auto")

    traced = jax.make_jaxpr(on_packed)(like)
    graph = context.optimizer(
        Context(context.optimizer, None, 0), traced.jaxpr, traced.consts, [None]
    )
    sizes = [
        math.prod(n.params["layout"].shape) for n in graph.schedule() if n.name in LAYOUT_CHANGES
    ]
    return None if math.prod(frame.shape) in sizes else graph
