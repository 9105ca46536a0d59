"""Reading what a node does to the positions of elements, whatever its primitive."""

from __future__ import annotations

import jax
from jax.extend.core import InconclusiveDimensionOperation

from jaxpack._algebra import inverse, reshaping, transposition
from jaxpack._layout import Layout, Size
from jaxpack.rewrites.graph import Node

PadConfig = tuple[tuple[Size, ...], ...]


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


def pad_config(node: Node) -> PadConfig:
    """A pad's low, high and interior amounts, as ints where they are not symbolic."""
    return tuple(
        tuple(n if jax.export.is_symbolic_dim(n) else int(n) for n in entry)
        for entry in node.params["padding_config"]
    )


def only_extends(config: PadConfig) -> bool:
    """Whether a pad provably adds to the ends, and neither cuts nor dilates."""
    try:
        return all(low >= 0 and high >= 0 and interior == 0 for low, high, interior in config)
    except InconclusiveDimensionOperation:
        return False


def is_reshape(node: Node) -> bool:
    if node.name == "broadcast_in_dim":
        return len(node.inputs) == 1 and node.inputs[0].aval.size == node.outputs[0].aval.size
    return node.name == "squeeze" or (node.name == "reshape" and node.params["dimensions"] is None)
