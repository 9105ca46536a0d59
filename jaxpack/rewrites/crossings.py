"""How a layout crosses one op: which layouts its operands need, and its packed form.

A frame is a layout with one packed axis for each factor. An op that is not in
`_FAMILIES` is never crossed.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpack import _sharding
from jaxpack._algebra import compose, ungrouped
from jaxpack._layout import Factor, Layout, Shape
from jaxpack._op_kinds import CALLS, LAYOUT_CHANGES, REDUCTIONS
from jaxpack.rewrites import build, junk, lifting, stages, views
from jaxpack.rewrites.graph import Graph, Node, Value
from jaxpack.rewrites.slow_reductions import extra_passes


class Crossing(NamedTuple):
    name: str
    operands: Sequence[Layout]
    result: Layout
    # Builds the packed result from the packed operands.
    apply: Callable[[Graph, list[Value]], Value]
    extra_passes: int = 0  # What it costs beyond the plain op, in copies of its operand.


def cross(node: Node, frame: Layout, operand: int | None) -> Crossing | None:
    """Carries `frame` down from an operand of `node`, or with None up from its result."""
    if len(node.outputs) != 1 or node.has_effects or node.name in LAYOUT_CHANGES:
        return None
    crossing = next(filter(None, (family(node, frame, operand) for family in _FAMILIES)), None)
    if crossing is None:
        return None
    pairs = zip((*node.inputs, *node.outputs), (*crossing.operands, crossing.result), strict=True)
    return crossing if all(build.fits_sharding(v.aval, layout) for v, layout in pairs) else None


@functools.lru_cache(maxsize=4096)
def before_broadcast(
    frame: Layout, shape: Shape, dims: tuple[int, ...]
) -> tuple[Layout, tuple[int, ...]]:
    """The frame of an array of `shape` that is broadcast along `dims`, and the packed `dims`.

    The operand gets the tiles of its own dimensions only.
    """
    own = {dim: index for index, dim in enumerate(dims) if shape[index] == frame.shape[dim]}
    axes = tuple(axis for axis, factor in enumerate(frame.factors) if factor.dim in own)
    factors = (frame.factors[axis] for axis in axes)
    return Layout(shape, tuple((f._replace(dim=own[f.dim]),) for f in factors)), axes


def spread(graph: Graph, y: Value, like: Any, frame: Layout, axes: tuple[int, ...]) -> Value:
    """Broadcasts a packed operand to the whole frame."""
    full = build.broadcast(graph, y, like, axes)
    if full.producer and stages.gradient_stage(like, axes):
        full.producer.function = lambda y: [stages.broadcast(y, like, axes)]
    kept = {frame.factors[axis].dim for axis in axes}
    return (
        full if y.is_constant or kept >= set(frame.padded_dims) else junk.shield(graph, full, frame)
    )


def _elementwise(node: Node, frame: Layout, operand: int | None) -> Crossing | None:
    """`op(unpack(y), z)` to `unpack(op(y, pack(z)))`, for ops, casts, selects and calls."""
    avals, result = [value.aval for value in node.inputs], node.outputs[0].aval
    if not lifting.is_elementwise(node.name, node.params, [*avals, result]):
        return None
    if frame.shape != result.shape or any(a.ndim not in (0, result.ndim) for a in avals):
        return None
    parts = [before_broadcast(frame, aval.shape, tuple(range(aval.ndim))) for aval in avals]

    def apply(graph: Graph, operands: list[Value]) -> Value:
        like = _sharding.packed_aval(result, frame)
        is_call = node.name in CALLS
        operands = [
            y
            if y.is_constant and not (y.aval.shape or is_call)
            else spread(graph, y, like, frame, axes)
            for y, (_, axes) in zip(operands, parts, strict=True)
        ]
        if shielded := junk.shielded_once(graph, node, operands, frame):
            return shielded
        packed = Node(node.primitive, lifting.without_sharding(node.params), operands, node.origin)
        if is_call:
            packed.function = lifting.lifted(node.name, node.params, node.callable(), avals, frame)
        return graph.add(packed, [like])[0]

    return Crossing("propagate_through_elementwise", [part[0] for part in parts], frame, apply)


def _view(node: Node, frame: Layout, operand: int | None) -> Crossing | None:
    """A transpose or reshape only renames factors, if the tiles nest in its dimensions."""
    view = views.as_pack(node) if operand is None else views.as_unpack(node)
    other = compose(view, frame) if view else None
    if other is None:
        return None
    before, after = (ungrouped(other), frame) if operand is None else (frame, ungrouped(other))

    def apply(graph: Graph, operands: list[Value]) -> Value:
        return build.reshape(graph, operands[0], _sharding.packed_aval(node.outputs[0].aval, after))

    kind = "transpose" if node.name == "transpose" else "reshape"
    return Crossing(f"propagate_through_{kind}", [before], after, apply)


def _pad(node: Node, frame: Layout, operand: int | None) -> Crossing | None:
    """A pad of untiled dimensions is a pad of their packed axes."""
    if node.name != "pad" or operand == 1:
        return None
    config = views.pad_config(node)
    padded = {dim for dim, entry in enumerate(config) if entry != (0, 0, 0)}
    if any(
        not frame.splits[dim] or frame.tile(dim) != 1 or dim in frame.padded_dims for dim in padded
    ):
        return None
    resized = [f.dim in padded and not f.level for f in frame.factors]

    def for_shape(shape: Shape) -> Layout:
        pairs = zip(frame.factors, resized, strict=True)
        return Layout(shape, tuple((f._replace(size=shape[f.dim]) if r else f,) for f, r in pairs))

    after = for_shape(node.outputs[0].aval.shape)
    packed_config = tuple(
        config[f.dim] if r else (0, 0, 0) for f, r in zip(frame.factors, resized, strict=True)
    )

    def apply(graph: Graph, operands: list[Value]) -> Value:
        y = graph.call(lax.pad, *operands, padding_config=packed_config)
        # lax.pad's gradient in its value sums over the whole array.
        return y if operands[1].is_constant else junk.shield(graph, y, after)

    operands = [for_shape(node.inputs[0].aval.shape), Layout((), ())]
    return Crossing("propagate_through_pad", operands, after, apply)


def _reduction(node: Node, frame: Layout, operand: int | None) -> Crossing | None:
    """Reduces every factor of the reduced dimensions, with the identity as padding."""
    if node.name not in REDUCTIONS or operand is None:
        return None
    dims, dtype = node.params["axes"], node.inputs[0].aval.dtype
    axes = tuple(axis for axis, factor in enumerate(frame.factors) if factor.dim in dims)
    needs_identity = bool(set(dims) & set(frame.padded_dims))
    is_arg = node.name.startswith("arg")
    identity = _identity(node.name, dtype)
    if (is_arg and len(axes) != 1) or (needs_identity and identity is None):
        return None
    kept = [dim for dim in range(len(frame.shape)) if dim not in dims]
    after = Layout(
        node.outputs[0].aval.shape,
        tuple((Factor(kept.index(f.dim), *f[1:]),) for f in frame.factors if f.dim in kept),
    )
    has_ties = node.name in ("reduce_max", "reduce_min") and jnp.issubdtype(dtype, jnp.floating)
    params = {**lifting.without_sharding(node.params), "axes": axes}

    def apply(graph: Graph, operands: list[Value]) -> Value:
        (y,) = operands
        like = _sharding.packed_aval(node.outputs[0].aval, after)
        if needs_identity:
            y = junk.refill(graph, y, frame, build.scalar(identity, dtype))
            if has_ties:
                mask = junk.mask(graph, y, frame)
                return graph.call(_extremum, y, mask, name=node.name, axes=axes)
        packed = Node(node.primitive, params, [y], node.origin)
        if stages.has_stages(node.name, y.aval, axes):
            reduce: Any = _extremum if has_ties else stages.reduce
            packed.function = lambda y: [reduce(y, name=node.name, axes=axes)]
        return graph.add(packed, [like])[0]

    passes = extra_passes(node, frame, axes, needs_identity)
    return Crossing("propagate_through_reduction", [frame], after, apply, passes)


def _identity(name: str, dtype: Any) -> Any:
    """The value that leaves a reduction as it is, or None if `dtype` has none."""
    is_float = jnp.issubdtype(dtype, jnp.floating)
    value: Any
    if name in ("reduce_max", "reduce_min"):
        if jnp.issubdtype(dtype, jnp.complexfloating):
            return None
        limits = (-np.inf, np.inf) if is_float else (False, True)
        if jnp.issubdtype(dtype, jnp.integer):
            limits = jnp.iinfo(dtype).min, jnp.iinfo(dtype).max
        value = limits[name == "reduce_min"]
    else:
        value = {
            "reduce_sum": 0,
            "reduce_or": 0,
            "reduce_xor": 0,
            "reduce_prod": 1,
            "reduce_and": -1,
        }.get(name)
    if value is None or (is_float and float(np.asarray(value, float).astype(dtype)) != value):
        return None
    return value


def _extremum(y: jax.Array, mask: Any = True, *, name: str, axes: tuple[int, ...]) -> jax.Array:
    """A max or min whose ties share its gradient evenly, but not with padding at infinity."""

    @jax.custom_jvp
    def extremum(y: jax.Array, mask: jax.Array) -> jax.Array:
        return stages.reduce(y, name, axes)

    @extremum.defjvp
    def share_among_ties(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
        (y, mask), best = primals, extremum(*primals)
        ties = ((y == lax.expand_dims(best, axes)) & mask).astype(y.dtype)
        return best, jnp.sum(tangents[0] * ties, axes) / jnp.sum(ties, axes)

    return extremum(y, mask)


_FAMILIES = (_elementwise, _view, _pad, _reduction)
