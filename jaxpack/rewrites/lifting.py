"""Running an elementwise call, such as `jax.nn.relu`, on packed arrays.

The call's body is evaluated with every value at the packed shape. Its custom
derivative is kept: that also runs packed if it is elementwise, and otherwise
between an unpack and a pack.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal, jaxprs_in_params

from jaxpack import _primitives
from jaxpack._layout import Layout
from jaxpack._op_kinds import CALLS, ELEMENTWISE
from jaxpack._sharding import explicit_sharding
from jaxpack.lowering import tuning
from jaxpack.rewrites.graph import bind

_Call = Callable[..., list[Any]]

# Up to this many elements in a run, a loop over both layouts is slower than two passes.
_LONGEST_SLOW_RUN = 8


def is_elementwise(name: str, params: dict[str, Any], avals: Sequence[Any]) -> bool:
    """Whether an op on operands and results of types `avals` acts on each element alone."""
    if name not in ELEMENTWISE and name not in CALLS and name != "bitcast_convert_type":
        return False
    if not all(isinstance(aval, jax.core.ShapedArray) and _is_numeric(aval) for aval in avals):
        return False
    if name not in CALLS:
        return name in ELEMENTWISE or avals[0].shape == avals[1].shape
    if not has_plain_derivative(name, params, avals):
        return False
    if len({aval.ndim for aval in avals} - {0}) > 1:
        return False
    return _is_elementwise_body(next(jaxprs_in_params(params)))


def has_plain_derivative(name: str, params: dict[str, Any], avals: Sequence[Any]) -> bool:
    """Whether a call's derivative rule, if any, takes and gives only ordinary arrays."""
    if name.startswith("custom_") and not all(jnp.issubdtype(a.dtype, np.inexact) for a in avals):
        return False
    return not any(params.get(key) for key in ("num_consts", "symbolic_zeros", "differentiated"))


def without_sharding(params: dict[str, Any]) -> dict[str, Any]:
    """The parameters of an elementwise op, for operands of any shape."""
    return {
        key: None if key in ("sharding", "out_sharding") else value for key, value in params.items()
    }


def lifted(
    name: str,
    params: dict[str, Any],
    original: _Call,
    avals: Sequence[Any],
    frame: Layout,
    packed_body: _Call | None = None,
) -> _Call:
    """The call `original`, on operands of types `avals`, for arrays packed by `frame`."""

    def run(*args: Any) -> list[Any]:
        if packed_body:
            return packed_body(*args)
        return _evaluate(next(jaxprs_in_params(params)), args, frame)

    if name == "custom_jvp_call":

        def jvp(*args: Any) -> list[Any]:
            results, tangents = jax.jvp(original, args[: len(avals)], args[len(avals) :])
            return [*results, *tangents]

        def rule(args: Sequence[Any], tangents: Sequence[Any]) -> tuple[list[Any], list[Any]]:
            both = _on_packed(jvp, [*avals, *avals], frame, *args, *tangents)
            return both[: len(both) // 2], both[len(both) // 2 :]

        with_jvp = jax.custom_jvp(run)
        with_jvp.defjvp(rule)
        return with_jvp
    if name == "custom_vjp_call":
        with_vjp = jax.custom_vjp(run)
        with_vjp.defvjp(
            functools.partial(jax.vjp, functools.partial(_unpacked, original, avals, frame)),
            lambda pullback, cotangents: pullback(cotangents),
        )
        return with_vjp
    if "policy" in params:
        return jax.checkpoint(
            run, policy=params["policy"], prevent_cse=bool(np.any(params["prevent_cse"]))
        )
    return run


def _is_elementwise_body(jaxpr: Any) -> bool:
    if jaxpr.effects or jaxpr.constvars:
        return False
    return all(
        _only_repeats(eqn)
        or is_elementwise(
            eqn.primitive.name, eqn.params, [v.aval for v in (*eqn.invars, *eqn.outvars)]
        )
        for eqn in jaxpr.eqns
    )


def _only_repeats(eqn: Any) -> bool:
    """Whether `eqn` is a broadcast that leaves each dimension in its place."""
    return eqn.primitive.name == "broadcast_in_dim" and (
        eqn.invars[0].aval.ndim in (0, eqn.outvars[0].aval.ndim)
    )


def _is_numeric(aval: Any) -> bool:
    return aval.dtype != jax.dtypes.float0 and not jax.dtypes.issubdtype(
        aval.dtype, jax.dtypes.extended
    )


def _evaluate(jaxpr: Any, args: Sequence[Any], frame: Layout) -> list[Any]:
    env = dict(zip(jaxpr.invars, args, strict=True))
    sharding = next(filter(None, map(explicit_sharding, args)), None)

    def read(atom: Any) -> Any:
        if isinstance(atom, Literal):
            return lax.broadcast_in_dim(atom.val, frame.packed_shape, (), out_sharding=sharding)
        return env[atom]

    for eqn in jaxpr.eqns:
        name, results = eqn.primitive.name, [read(atom) for atom in eqn.invars]
        if name in CALLS:
            original = functools.partial(bind, eqn.primitive, eqn.params)
            avals = [atom.aval for atom in eqn.invars]
            results = lifted(name, eqn.params, original, avals, frame)(*results)
        elif name != "broadcast_in_dim":
            results = bind(eqn.primitive, without_sharding(eqn.params), *results)
        env.update(zip(eqn.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _on_packed(function: _Call, avals: Sequence[Any], frame: Layout, *args: Any) -> list[Any]:
    jaxpr = jax.make_jaxpr(function)(*avals).jaxpr
    if _is_elementwise_body(jaxpr):
        return _evaluate(jaxpr, args, frame)
    return _unpacked(function, avals, frame, *args)


def _unpacked(function: _Call, avals: Sequence[Any], frame: Layout, *args: Any) -> list[Any]:
    def operand(y: Any, aval: Any) -> Any:
        x = _changed(_primitives.unpack, y, frame)
        if x.shape == aval.shape:
            return x
        return x[tuple(map(slice, aval.shape)) or (0,) * x.ndim]  # Undoes its broadcast.

    return [
        _changed(_primitives.pack, jnp.broadcast_to(result, frame.shape), frame)
        for result in function(*map(operand, args, avals))
    ]


def _changed(change: Callable[..., Any], x: Any, frame: Layout) -> Any:
    """A pack or unpack, between barriers if XLA would fuse it into a slow loop over short runs."""
    is_slow = (
        frame.is_static
        and not frame.pads
        and frame.shape[-1] > tuning.LONGEST_UNROLLED
        and 1 < frame.packed_shape[-1] <= _LONGEST_SLOW_RUN
    )
    if not is_slow:
        return change(x, layout=frame, strategy="auto")
    moved = change(lax.optimization_barrier(x), layout=frame, strategy="auto")
    return lax.optimization_barrier(moved)
