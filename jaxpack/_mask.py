"""Telling the real elements of a packed array from its padding."""

from __future__ import annotations

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpack._layout import Factor, Layout, extent


def real_mask(layout: Layout, sharding: Any = None) -> jax.Array:
    """A packed array that is True on real elements, built from iota."""
    shape = layout.packed_shape

    def digits(factor: Factor) -> jax.Array:
        axis = next(i for i, group in enumerate(layout.axes) if factor in group)
        group = layout.axes[axis]
        line = tuple(size if i == axis else 1 for i, size in enumerate(shape))
        index = lax.broadcasted_iota(np.int32, line, axis)
        if len(group) == 1:
            return index
        below = extent(group[group.index(factor) + 1 :])
        return index // _index(below) % _index(factor.size)

    real: Any = np.ones((), bool)
    for dim in layout.padded_dims:
        lead, *inner = layout.splits[dim]
        tile = layout.tile(dim)
        # Counted within a tile, because a whole index could overflow 32 bits.
        tiles_left = lax.clamp(
            np.int32(-1), _index(layout.shape[dim] // tile) - digits(lead), np.int32(1)
        )
        within = sum(digits(f) * _index(extent(inner[i + 1 :])) for i, f in enumerate(inner))
        inside = within < tiles_left * _index(tile) + _index(layout.shape[dim] % tile)
        real = inside if real.ndim == 0 else real & inside
    return lax.broadcast_in_dim(real, shape, tuple(range(real.ndim)), out_sharding=sharding)


def _index(size: Any) -> Any:
    return np.int32(size) if isinstance(size, int) else jnp.asarray(size).astype(np.int32)
