"""The strategies that emit StableHLO only, written as `lax` operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpack import _compat
from jaxpack._layout import Layout, Shape


def pack_by_transpose(x: Any, *padding: Any, layout: Layout, merge: bool = False) -> jax.Array:
    shape, permutation = transposition(layout, True, merge)
    split = lax.reshape(_pad(x, padding, layout), shape)
    return lax.reshape(lax.transpose(split, permutation), layout.packed_shape)


def unpack_by_transpose(y: Any, *, layout: Layout, merge: bool = False) -> jax.Array:
    shape, permutation = transposition(layout, False, merge)
    return trim(lax.transpose(lax.reshape(y, shape), permutation), layout)


def pack_by_update_slice(x: Any, *padding: Any, layout: Layout) -> jax.Array:
    update = pack_by_reshape(x, *padding, layout=layout)
    starts = [np.int32(0)] * update.ndim
    empty = lax.broadcast(np.zeros((), x.dtype), update.shape)
    return lax.dynamic_update_slice(empty, update, starts, allow_negative_indices=False)


def pack_by_reshape(x: Any, *padding: Any, layout: Layout) -> jax.Array:
    return lax.reshape(_pad(x, padding, layout), layout.packed_shape)


def unpack_by_slice(y: Any, *, layout: Layout) -> jax.Array:
    return trim(y, layout)


def on_bits(emit: Callable[..., jax.Array]) -> Callable[..., jax.Array]:
    """Runs `emit` on integers: XLA's CPU code rewrites the NaNs of narrow floats."""

    @functools.wraps(emit)
    def emit_on_bits(*operands: Any, **params: Any) -> jax.Array:
        dtype = operands[0].dtype
        bits = jax.dtypes.itemsize_bits(dtype)
        if not jnp.issubdtype(dtype, jnp.floating) or bits not in (8, 16):
            return emit(*operands, **params)
        mix = _compat.nan_guard(dtype) if len(operands) > 1 else lambda bits: bits
        integers = (mix(lax.bitcast_convert_type(each, f"uint{bits}")) for each in operands)
        return lax.bitcast_convert_type(mix(emit(*integers, **params)), dtype)

    return emit_on_bits


def merged_transposition(layout: Layout) -> tuple[Shape, Sequence[int]]:
    """The layout's transpose without axes of size 1, and with neighbours merged."""
    kept = [axis for axis, size in enumerate(layout.split_shape) if size != 1]
    groups: list[list[int]] = []
    for axis in (kept.index(axis) for axis in layout.permutation if axis in kept):
        if groups and groups[-1][-1] == axis - 1:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    in_source = sorted(groups)
    shape = tuple(math.prod(layout.split_shape[kept[a]] for a in group) for group in in_source)
    return shape, [in_source.index(group) for group in groups]


def transposition(layout: Layout, packs: bool, merge: bool = True) -> tuple[Shape, list[int]]:
    """The shape that a pack or an unpack reads, and its permutation."""
    shape, order = (
        merged_transposition(layout) if merge else (layout.split_shape, layout.permutation)
    )
    if packs:
        return shape, list(order)
    return tuple(shape[axis] for axis in order), np.argsort(order).tolist()


def _pad(x: Any, padding: Sequence[Any], layout: Layout) -> Any:
    if layout.padded_shape == layout.shape:
        return x
    value = padding[0] if padding else np.zeros((), x.dtype)
    sizes = zip(layout.shape, layout.padded_shape, strict=True)
    return lax.pad(x, value, [(0, padded - size, 0) for size, padded in sizes])


def trim(split: Any, layout: Layout) -> jax.Array:
    padded = lax.reshape(split, layout.padded_shape)
    if layout.padded_shape == layout.shape:
        return padded
    if layout.is_static:
        return lax.slice(padded, (0,) * padded.ndim, layout.shape)
    # JAX cannot always prove that a symbolic size is within its rounded-up size.
    sizes = zip(layout.shape, layout.padded_shape, strict=True)
    return lax.pad(padded, np.zeros((), padded.dtype), [(0, n - full, 0) for n, full in sizes])
