"""Telling the real elements of a packed array from its padding."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpack._layout import Factor, Layout, extent

_LARGEST_TABLE = 1 << 16  # Elements. Larger tables would bloat the program.


def real_mask(layout: Layout, sharding: Any = None, stored: bool = False) -> jax.Array:
    """A packed array that is True on real elements.

    It is built from iota or, if `stored`, from a small table for each dimension. In a
    long fused loop the table is faster, because XLA compares indices in 64 bits.
    """
    real: Any = np.ones((), bool)
    for dim in layout.padded_dims:
        is_table = stored and layout.is_static and _table_size(layout, dim) <= _LARGEST_TABLE
        inside = _is_inside(layout, dim, is_table)
        real = inside if real.ndim == 0 else jnp.logical_and(real, inside)
    shape = layout.packed_shape
    return lax.broadcast_in_dim(real, shape, tuple(range(real.ndim)), out_sharding=sharding)


def _table_size(layout: Layout, dim: int) -> int:
    return math.prod(extent(group) for group in layout.axes if any(f.dim == dim for f in group))


def _is_inside(layout: Layout, dim: int, stored: bool) -> Any:
    """Whether the index along `dim` is real, with size 1 on the axes that it is not on."""
    shape = layout.packed_shape
    iota, clamp = (_stored_iota, _stored_clamp) if stored else (lax.broadcasted_iota, lax.clamp)

    def digits(factor: Factor) -> Any:
        axis = next(i for i, group in enumerate(layout.axes) if factor in group)
        group = layout.axes[axis]
        line = tuple(size if i == axis else 1 for i, size in enumerate(shape))
        index = iota(np.int32, line, axis)
        if len(group) == 1:
            return index
        below = extent(group[group.index(factor) + 1 :])
        return index // _index(below) % _index(factor.size)

    lead, *inner = layout.splits[dim]
    tile = layout.tile(dim)
    # Counted within a tile, because a whole index could overflow 32 bits.
    tiles_left = clamp(np.int32(-1), _index(layout.shape[dim] // tile) - digits(lead), np.int32(1))
    within = sum(digits(f) * _index(extent(inner[i + 1 :])) for i, f in enumerate(inner))
    return within < tiles_left * _index(tile) + _index(layout.shape[dim] % tile)


def _stored_iota(dtype: Any, line: Any, axis: int) -> Any:
    return np.arange(line[axis], dtype=dtype).reshape(line)


def _stored_clamp(low: Any, value: Any, high: Any) -> Any:
    return np.clip(value, low, high)


def _index(size: Any) -> Any:
    return np.int32(size) if isinstance(size, int) else jnp.asarray(size).astype(np.int32)
