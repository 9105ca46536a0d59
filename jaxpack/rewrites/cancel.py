"""A pack against an unpack."""

from __future__ import annotations

from typing import Any

from jaxpack._algebra import same_bytes
from jaxpack._layout import Layout
from jaxpack.rewrites import build, junk
from jaxpack.rewrites.context import Context, Proposal
from jaxpack.rewrites.graph import Graph, Node, Value


def cancel_unpack_of_pack(node: Node, context: Context) -> Proposal | None:
    """`unpack(pack(x))` to `x`, if both have one layout. The padding does not matter."""
    pack = _opposite_producer(node, "unpack", "pack")
    return (lambda graph: pack.inputs[0]) if pack else None


def cancel_pack_of_unpack(node: Node, context: Context) -> Proposal | None:
    """`pack(unpack(y))` to `y`, if both have one layout and no padding can be seen."""
    unpack = _opposite_producer(node, "pack", "unpack")
    if not unpack or (node.params["layout"].pads and not node.has_junk_padding):
        return None
    return lambda graph: packed_operand(graph, unpack, node.outputs[0].aval, node.params["layout"])


def refill_padding(node: Node, context: Context) -> Proposal | None:
    """`pack(unpack(y), v)` to `where(mask, y, v)`, if both have one layout that pads."""
    unpack = _opposite_producer(node, "pack", "unpack")
    if not unpack or len(node.inputs) < 2 or node.has_junk_padding:
        return None

    def refilled(graph: Graph) -> Value:
        y = build.reshape(graph, unpack.inputs[0], node.outputs[0].aval)
        is_result = list(node.outputs[0].users) == [graph.result]
        refill = junk.refill_result if is_result else junk.refill
        return refill(graph, y, node.params["layout"], node.inputs[1])

    return refilled


def packed_operand(graph: Graph, unpack: Node, like: Any, layout: Layout) -> Value:
    """The operand of `unpack` as a `layout` array whose padding is junk."""
    y = build.reshape(graph, unpack.inputs[0], like)
    return y if unpack.has_junk_padding else junk.shield(graph, y, layout)


def _opposite_producer(node: Node, name: str, opposite: str) -> Node | None:
    producer = node.inputs[0].producer if node.name == name else None
    if not producer or producer.name != opposite:
        return None
    return producer if same_bytes(node.params["layout"], producer.params["layout"]) else None
