"""Applying the rewrites to a jaxpr until none applies."""

from __future__ import annotations

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from jax.extend.core import jaxprs_in_params

from jaxpack._op_kinds import LAYOUT_CHANGES
from jaxpack.rewrites import cancel, constants, fold, pads, propagate, scans
from jaxpack.rewrites.bodies import optimize_bodies
from jaxpack.rewrites.context import Context, LocalRewrite
from jaxpack.rewrites.graph import Graph, Node
from jaxpack.rewrites.report import changes_in, layout_change

# Every kept rewrite lowers the cost, so this is only a guard against a wrong estimate.
_MOST_ROUNDS = 200


def _sweep(rewrites: Sequence[LocalRewrite], graph: Graph, context: Context) -> bool:
    """Tries `rewrites` on each node, and at once on the nodes that they add."""
    changed = False
    pending = graph.schedule()[::-1]
    while pending:
        node = pending.pop()
        if node.is_dead:
            continue
        for rewrite in rewrites:
            proposal = rewrite(node, context)
            if proposal is None:
                continue
            if not context.allows(rewrite.__name__, node):
                for each in filter(None, (node, node.inputs[0].producer)):
                    each.why_kept = f"control vetoed {rewrite.__name__}"
                break
            context.record(rewrite.__name__, node)
            graph.origin = node.origin
            graph.replace(node.outputs[0], proposal(graph))
            pending += reversed(graph.fresh)
            graph.fresh.clear()
            changed = True
            break
    return changed


# A pass runs only when those before it have nothing left to do.
_PASSES: Sequence[Callable[[Graph, Context], bool]] = (
    functools.partial(
        _sweep,
        (
            cancel.cancel_unpack_of_pack,
            cancel.cancel_pack_of_unpack,
            pads.merge_pads,
            pads.sink_pad_below_reshape,
            pads.hoist_pad_above_reshape,
            fold.fold_pad_into_pack,
            fold.fold_slice_into_unpack,
            fold.merge_layout_changes,
            fold.drop_free_change,
        ),
    ),
    functools.partial(
        _sweep,
        (
            constants.fold_splat,
            constants.fold_constant,
            cancel.refill_padding,
            propagate.propagate_through_broadcast,
        ),
    ),
    scans.hoist_packs_out_of_scans,
    propagate.sink_unpacks,
    propagate.raise_packs,
)


def optimized_graph(
    context: Context, jaxpr: Any, consts: Sequence[Any], known: Sequence[Any]
) -> Graph:
    with _collector_paused():
        graph = Graph(jaxpr, consts, known)
        for _ in range(_MOST_ROUNDS):
            if not any(run(graph, context) for run in _PASSES):
                break
    for node in graph.schedule():
        if node.name in LAYOUT_CHANGES:
            layout, dtype = node.params["layout"], node.outputs[0].aval.dtype
            context.kept.append(layout_change(node.name, layout, dtype, _why_kept(node)))
        elif not optimize_bodies(node, functools.partial(optimized_graph, context)):
            reason = f"it is inside {node.name}, which is left alone"
            for body in jaxprs_in_params(node.params):
                context.kept += changes_in(body, reason)
    return graph


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Each collection would walk the whole graph, which makes long programs superlinear."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _why_kept(node: Node) -> str:
    if node.params["layout"].is_reshape:
        return "it moves nothing"
    if node.why_kept:
        return node.why_kept
    users = " and ".join(
        sorted({"a result" if not u.primitive else u.name for u in node.outputs[0].users})
    )
    return f"it lies between {node.inputs[0].op or 'an input'} and {users}, which it cannot cross"
