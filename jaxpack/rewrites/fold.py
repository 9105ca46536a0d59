"""Folding transposes, reshapes, pads, slices and other layout changes into one."""

from __future__ import annotations

from jaxpack._algebra import compose
from jaxpack._layout import Layout, Shape, ceil_div
from jaxpack._op_kinds import LAYOUT_CHANGES
from jaxpack.rewrites import build, views
from jaxpack.rewrites.constants import are_same_scalar
from jaxpack.rewrites.context import Context, Proposal
from jaxpack.rewrites.graph import Node, Value


def merge_layout_changes(node: Node, context: Context) -> Proposal | None:
    """A pack or unpack beside a pack, unpack, transpose or reshape, to one of them.

    The two must compose on the normal form: no padding lies between them, and if
    both pad, they pad with one value.
    """
    inner = node.inputs[0].producer if node.inputs else None
    changes = [each for each in (node, inner) if each and each.name in LAYOUT_CHANGES]
    if not inner or not inner.inputs or not changes:
        return None
    x, strategy = inner.inputs[0], changes[0].params["strategy"]
    # An inner op with other users stays, so the outer one must become free.
    inner_goes = len(inner.outputs[0].users) == 1 or views.is_reshape(inner)
    # A transpose beside a change that moves nothing would only be renamed.
    moves = not all(each.params["layout"].is_reshape for each in changes)

    def joined(first: Layout | None, second: Layout | None, source: Value) -> Layout | None:
        both = compose(first, second) if first and second else None
        is_gain = both and ((inner_goes and moves) or both.is_reshape)
        return both if both and is_gain and build.fits_sharding(source.aval, both) else None

    if forward := joined(views.as_pack(inner), views.as_pack(node), x):
        values = [n.inputs[1] for n in changes if len(n.inputs) > 1 and not n.has_junk_padding]
        if len(values) == 2 and not are_same_scalar(*values):
            return None
        return lambda graph: build.pack(graph, x, forward, strategy, next(iter(values), None))
    if backward := joined(views.as_unpack(node), views.as_unpack(inner), node.outputs[0]):
        is_junk = all(each.has_junk_padding for each in changes)
        return lambda graph: build.unpack(graph, x, backward, strategy, is_junk)
    return None


def drop_free_change(node: Node, context: Context) -> Proposal | None:
    """A pack or unpack that returns its operand as it is, to that operand."""
    if node.name not in LAYOUT_CHANGES or not node.params["layout"].is_reshape:
        return None
    return (lambda graph: node.inputs[0]) if node.inputs[0].aval == node.outputs[0].aval else None


def fold_pad_into_pack(node: Node, context: Context) -> Proposal | None:
    """`pack(pad(x))` to `pack(x)`.

    The pad is on the high side of tiled dimensions, adds no tile, and has the
    pack's own value if the pack pads too.
    """
    pad = node.inputs[0].producer if node.name == "pack" else None
    if not pad or pad.name != "pad":
        return None
    x, value = pad.inputs
    config = views.pad_config(pad)
    is_high = views.only_extends(config) and all(low == 0 for low, _, _ in config)
    layout = _with_smaller_source(node.params["layout"], x.aval.shape) if is_high else None
    has_own_value = len(node.inputs) > 1 and not node.has_junk_padding
    if not layout or (has_own_value and not are_same_scalar(value, node.inputs[1])):
        return None
    if not build.fits_sharding(x.aval, layout):
        return None
    return lambda graph: build.pack(graph, x, layout, node.params["strategy"], value)


def fold_slice_into_unpack(node: Node, context: Context) -> Proposal | None:
    """`slice(unpack(y))` to `unpack(y)`.

    The slice is the unpack's only use, starts at 0 with stride 1, and drops no
    whole tile and nothing of an untiled dimension.
    """
    unpack = node.inputs[0].producer if node.name == "slice" else None
    if not unpack or unpack.name != "unpack" or len(node.inputs[0].users) > 1:
        return None
    if any(start != 0 for start in node.params["start_indices"]):
        return None
    if any(stride != 1 for stride in node.params["strides"] or ()):
        return None
    layout = _with_smaller_source(unpack.params["layout"], node.outputs[0].aval.shape)
    if not layout or not build.fits_sharding(node.outputs[0].aval, layout):
        return None
    return lambda graph: build.unpack(graph, unpack.inputs[0], layout, unpack.params["strategy"])


def _with_smaller_source(layout: Layout, shape: Shape) -> Layout | None:
    """`layout` for a source of `shape`, if that needs just as many tiles."""
    for dim, (size, old_size) in enumerate(zip(shape, layout.shape, strict=True)):
        tile = layout.tile(dim)
        if size != old_size and ceil_div(size, tile) * tile != layout.padded_shape[dim]:
            return None
    return Layout(shape, layout.axes)
