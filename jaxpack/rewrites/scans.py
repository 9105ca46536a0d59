"""Constant weights that a `scan` walks over, one layer at a time."""

from __future__ import annotations

from typing import Any

import jax

from jaxpack import _primitives, _sharding
from jaxpack._layout import Layout
from jaxpack.rewrites import build
from jaxpack.rewrites.constants import is_computable
from jaxpack.rewrites.context import Context
from jaxpack.rewrites.graph import Graph, Node

_NAME = "hoist_pack_out_of_scan"


def hoist_packs_out_of_scans(graph: Graph, context: Context) -> bool:
    """`scan(f(pack(w)), ws)` to `scan(f(pack(unpack(y))), pack(ws))`.

    `ws` is a constant within `constant_limit`, and the body only packs its slices.
    The outer pack then folds, and the inner pair cancels.
    """
    for node in graph.schedule():
        found = _packed_constant(graph, node, context) if node.name == "scan" else None
        if found is None or not context.allows(_NAME, node):
            continue
        context.record(_NAME, node)
        position, layout, stacked = found
        graph.origin = node.origin
        node.inputs[position] = build.pack(graph, node.inputs[position], stacked, "auto", None)
        node.params = {**node.params, "jaxpr": _unpacking(node.params["jaxpr"], position, layout)}
        return True
    return False


def _packed_constant(
    graph: Graph, scan: Node, context: Context
) -> tuple[int, Layout, Layout] | None:
    """The operand's position, the layout of a slice, and that of the whole stack."""
    body = scan.params["jaxpr"]
    scanned = [
        position
        for position, (value, var) in enumerate(zip(scan.inputs, body.jaxpr.invars, strict=True))
        if is_computable(value) and value.aval.ndim > var.aval.ndim
    ]
    if not scanned or not scan.outputs:
        return None
    if (_NAME, body) not in graph.cache:
        graph.cache[_NAME, body] = Graph(body.jaxpr, body.consts, [None] * len(scan.inputs))
        graph.cache[_NAME, body].schedule()
    inner = graph.cache[_NAME, body]
    for position in scanned:
        users, aval = list(inner.inputs[position].users), scan.inputs[position].aval
        if len(users) != 1 or users[0].name != "pack" or not aval.shape[1:]:
            continue
        layout = users[0].params["layout"]
        stacked = layout.insert_dim(aval.shape[0], 0, 0)
        size = _sharding.packed_aval(aval, stacked).size * aval.dtype.itemsize
        if size <= context.constant_bytes_left and not layout.is_reshape:
            return position, layout, stacked
    return None


def _unpacking(body: Any, position: int, layout: Layout) -> Any:
    """`body`, taking the input at `position` packed."""

    def run(*args: Any) -> Any:
        inputs = list(args)
        inputs[position] = _primitives.unpack(args[position], layout=layout, strategy="auto")
        return jax.core.eval_jaxpr(body.jaxpr, body.consts, *inputs)

    avals = list(body.in_avals)
    avals[position] = _sharding.packed_aval(avals[position], layout)
    return jax.make_jaxpr(run)(*avals)
