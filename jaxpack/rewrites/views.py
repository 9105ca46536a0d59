"""Reading a node as a layout, whether it is a pack, an unpack, a transpose or a reshape."""

from __future__ import annotations

from jaxpack._algebra import inverse, reshaping, transposition
from jaxpack._layout import Layout
from jaxpack.rewrites.graph import Node


def as_pack(node: Node) -> Layout | None:
    """The layout from the node's operand to its result, if there is one."""
    if node.name == "pack":
        return node.params["layout"]
    if node.name == "unpack":
        return inverse(node.params["layout"])
    if node.name == "transpose":
        return transposition(node.inputs[0].aval.shape, node.params["permutation"])
    if is_reshape(node):
        return reshaping(node.inputs[0].aval.shape, node.outputs[0].aval.shape)
    return None


def as_unpack(node: Node) -> Layout | None:
    """The layout from the node's result to its operand, if there is one."""
    if node.name == "unpack":
        return node.params["layout"]
    layout = as_pack(node)
    return layout and inverse(layout)


def is_reshape(node: Node) -> bool:
    if node.name == "broadcast_in_dim":
        return len(node.inputs) == 1 and node.inputs[0].aval.size == node.outputs[0].aval.size
    return node.name == "squeeze" or (node.name == "reshape" and node.params["dimensions"] is None)
