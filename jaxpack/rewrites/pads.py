"""Moving a pad across a reshape, so that it can meet a pack or another pad."""

from __future__ import annotations

import math
from collections.abc import Iterator

from jax import lax

from jaxpack._layout import Shape
from jaxpack._sharding import explicit_sharding
from jaxpack.rewrites import build, views
from jaxpack.rewrites.constants import are_same_scalar
from jaxpack.rewrites.context import Context, Proposal
from jaxpack.rewrites.graph import Graph, Node, Value

_NO_PADDING: tuple[int, ...] = (0, 0, 0)


def sink_pad_below_reshape(node: Node, context: Context) -> Proposal | None:
    """`reshape(pad(x))` to `pad(reshape(x))`, if a pack or a pad comes next.

    The value is constant, the reshape splits and merges no padded dimension, and
    the pad has one use.
    """
    pad = node.inputs[0].producer if views.is_reshape(node) else None
    if not pad or not _is_movable_pad(pad) or len(node.inputs[0].users) > 1:
        return None
    if not any(user.name in ("pack", "pad") for user in node.outputs[0].users):
        return None
    x, value = pad.inputs
    moved = _across(
        views.pad_config(pad), node.inputs[0].aval.shape, node.outputs[0].aval.shape, x.aval.shape
    )
    if moved is None:
        return None
    config, shape = moved

    def sunk(graph: Graph) -> Value:
        reshaped = build.reshape(graph, x, build.with_shape(x.aval, shape))
        return graph.call(lax.pad, reshaped, value, padding_config=config)

    return sunk


def hoist_pad_above_reshape(node: Node, context: Context) -> Proposal | None:
    """`pad(reshape(x))` to `reshape(pad(x))`, if `x` is a pad that it merges with.

    The value is constant, the reshape splits and merges no padded dimension, and
    the reshape has one use.
    """
    reshape = node.inputs[0].producer if _is_movable_pad(node) else None
    if not reshape or not views.is_reshape(reshape) or len(node.inputs[0].users) > 1:
        return None
    x, value = reshape.inputs[0], node.inputs[1]
    if not _is_mergeable(node, x):
        return None
    moved = _across(
        views.pad_config(node), node.inputs[0].aval.shape, x.aval.shape, node.outputs[0].aval.shape
    )
    if moved is None:
        return None
    config = moved[0]
    return lambda graph: build.reshape(
        graph, graph.call(lax.pad, x, value, padding_config=config), node.outputs[0].aval
    )


def merge_pads(node: Node, context: Context) -> Proposal | None:
    """`pad(pad(x))` to `pad(x)`, if both only add to the ends, with one value."""
    inner = node.inputs[0].producer if node.name == "pad" else None
    if not inner or not _is_mergeable(node, node.inputs[0]):
        return None
    pairs = zip(views.pad_config(inner), views.pad_config(node), strict=True)
    config = tuple((first[0] + second[0], first[1] + second[1], 0) for first, second in pairs)
    return lambda graph: graph.call(lax.pad, *inner.inputs, padding_config=config)


def _is_movable_pad(node: Node) -> bool:
    return (
        node.name == "pad"
        and node.inputs[1].is_constant
        and not explicit_sharding(node.outputs[0].aval)
    )


def _is_mergeable(pad: Node, operand: Value) -> bool:
    inner = operand.producer
    if not inner or inner.name != "pad" or len(operand.users) > 1:
        return False
    config = views.pad_config(inner) + views.pad_config(pad)
    return views.only_extends(config) and are_same_scalar(pad.inputs[1], inner.inputs[1])


def _across(
    config: views.PadConfig, shape: Shape, other: Shape, resized: Shape
) -> tuple[views.PadConfig, Shape] | None:
    """`config` for the reshape of `shape` to `other`, and `other` with sizes of `resized`."""
    twins = dict(_untouched_dims(shape, other))
    moved, sizes = [_NO_PADDING] * len(other), list(other)
    for dim, entry in enumerate(config):
        if entry != _NO_PADDING:
            if dim not in twins:
                return None
            moved[twins[dim]], sizes[twins[dim]] = entry, resized[dim]
    return tuple(moved), tuple(sizes)


def _untouched_dims(shape: Shape, other: Shape) -> Iterator[tuple[int, int]]:
    """Pairs of dimensions that a reshape neither splits nor merges."""
    if 0 in shape:
        return
    places = {(math.prod(other[:dim]), size): dim for dim, size in enumerate(other)}
    for dim, size in enumerate(shape):
        twin = places.pop((math.prod(shape[:dim]), size), None)
        if twin is not None and size != 1:
            yield dim, twin
