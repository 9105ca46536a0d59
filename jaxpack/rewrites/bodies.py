"""Optimising the jaxprs inside loops, branches, calls and `shard_map`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, jaxprs_in_params

from jaxpack import _compat
from jaxpack._op_kinds import CALLS
from jaxpack.rewrites.constants import evaluate, is_computable
from jaxpack.rewrites.graph import Graph, Node, Value, layout_changes

# Takes a jaxpr, its constants, and each input's constant value or None.
Optimizer = Callable[[Any, Sequence[Any], Sequence[Any]], Graph]


def optimize_bodies(node: Node, optimizer: Optimizer) -> bool:
    """Swaps each body of `node` for an optimised one. False if the op is not known."""
    if not any(any(layout_changes(body)) for body in jaxprs_in_params(node.params)):
        return True
    invariants = _invariant_operands(node)
    if invariants is None and node.name != "shard_map":
        return False
    with node.origin.ctx.manager:
        if invariants is None:
            changed = {"jaxpr": _optimized_shard_map_body(node, optimizer)}
        else:
            changed = {
                key: _optimized(node.params[key], operands, optimizer)
                for key, operands in invariants.items()
            }
    node.params = {**node.params, **changed}
    return True


def _invariant_operands(node: Node) -> dict[str, list[Value]] | None:
    """For each parameter that holds bodies, the operands that are their first inputs."""
    if node.name in CALLS:
        return {"call_jaxpr" if "call_jaxpr" in node.params else "jaxpr": node.inputs}
    if node.name == "cond":
        return {"branches": node.inputs[1:]}
    if node.name == "scan":
        return {"jaxpr": node.inputs[: _compat.scan_constant_count(node.params)]}
    if node.name == "while":
        first = node.params["cond_nconsts"]
        second = first + node.params["body_nconsts"]
        return {"cond_jaxpr": node.inputs[:first], "body_jaxpr": node.inputs[first:second]}
    return None


def _optimized(body: Any, invariants: list[Value], optimizer: Optimizer) -> Any:
    if isinstance(body, tuple):
        return tuple(_optimized(branch, invariants, optimizer) for branch in body)
    is_closed = isinstance(body, ClosedJaxpr)
    jaxpr, consts = (body.jaxpr, body.consts) if is_closed else (body, ())
    if not any(layout_changes(jaxpr)):
        return body
    known = [evaluate(value) if is_computable(value) else None for value in invariants]
    graph = optimizer(jaxpr, consts, known + [None] * (len(jaxpr.invars) - len(known)))
    avals = [var.aval for var in jaxpr.invars]
    traced = jax.make_jaxpr(graph.run)(*avals)
    if traced.consts:
        # A body cannot close over arrays, but a jit inside it can.
        traced = jax.make_jaxpr(jax.jit(graph.run))(*avals)
    return traced if is_closed else traced.jaxpr


def _optimized_shard_map_body(node: Node, optimizer: Optimizer) -> Any:
    """Traces the body inside a new `shard_map`, where its axis names are bound."""
    params, jaxpr = node.params, node.params["jaxpr"]

    def body(*args: Any) -> tuple[Any, ...]:
        graph = optimizer(jaxpr, (), [None] * len(args))
        return tuple(jax.jit(graph.run)(*args))

    mapped = jax.shard_map(
        body,
        mesh=params["mesh"],
        in_specs=tuple(params["in_specs"]),
        out_specs=tuple(params["out_specs"]),
        axis_names=params["newly_manual_axes"],
        check_vma=params["check_vma"],
    )
    traced = jax.make_jaxpr(mapped)(*(value.aval for value in node.inputs))
    return next(eqn for eqn in traced.eqns if eqn.primitive is node.primitive).params["jaxpr"]
