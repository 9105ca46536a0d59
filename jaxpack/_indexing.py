"""Carrying masks, indices and partition specs from a source array to its packed array."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec

from jaxpack import _primitives
from jaxpack._layout import Layout, Size
from jaxpack._mask import real_mask
from jaxpack._sharding import outer_axis
from jaxpack._steps import Step

_WHOLE = slice(None)


def mask(layouts: Sequence[Layout]) -> jax.Array:
    real = real_mask(layouts[0])
    for layout in layouts[1:]:
        real = _primitives.pack(real, layout=layout, strategy="portable")
    return real


def packed_index(layouts: Sequence[Layout], index: Any) -> tuple[Any, ...]:
    shape = layouts[0].shape
    is_sequence = isinstance(index, tuple | list) or (len(shape) > 1 and jnp.ndim(index))
    index = tuple(index) if is_sequence else (index,)
    if len(index) != len(shape):
        raise ValueError(
            f"index has {len(index)} entries, but shape {shape} has rank {len(shape)}. "
            "Give one entry for each axis."
        )
    index = tuple(map(_checked_entry, range(len(shape)), index, shape))
    for layout in layouts:
        index = _through(layout, index)
    return index


def packed_spec(steps: Sequence[Step], spec: PartitionSpec) -> PartitionSpec:
    if not isinstance(spec, PartitionSpec):
        raise TypeError(
            f"spec must be a PartitionSpec, got {reprlib.repr(spec)}. Pass one such as "
            "jax.P('x', None), or the .spec of a NamedSharding."
        )
    entries = list(spec.partitions)
    for step in steps:
        entries += [None] * (step.min_rank - len(entries))
        axes = step.axes(len(entries))
        packed: list[Any] = [None] * len(axes)
        for dim, entry in enumerate(entries):
            if (axis := outer_axis(axes, dim)) is not None:
                packed[axis] = entry
            elif entry is not None:
                raise ValueError(
                    f"spec {spec} shards an axis over {entry!r} that the tiling merges behind "
                    "another axis, which would interleave its shards. Leave it unsharded."
                )
        entries = packed
    return spec.update(partitions=tuple(entries))


def _checked_entry(dim: int, entry: Any, size: Size) -> Any:
    """A non-negative index, as NumPy reads a negative one."""
    if isinstance(entry, slice) and entry == _WHOLE:
        return entry
    array = entry if isinstance(entry, jax.Array) else np.asarray(entry)
    if not jnp.issubdtype(array.dtype, jnp.integer):
        raise TypeError(
            f"index for axis {dim} must be an integer, an integer array or slice(None), "
            f"got {reprlib.repr(entry)}."
        )
    if isinstance(array, jax.Array) or not isinstance(size, int):
        wide = jnp.asarray(array, int)
        return jnp.where(wide < 0, wide + size, wide)
    if ((array < -size) | (array >= size)).any():
        raise ValueError(
            f"index {reprlib.repr(entry)} is out of range for axis {dim} of size {size}. "
            f"Use {-size} to {size - 1}."
        )
    return array.astype(np.int64) % size if array.ndim else int(array) % size


def _through(layout: Layout, index: tuple[Any, ...]) -> tuple[Any, ...]:
    whole = {dim for dim, entry in enumerate(index) if isinstance(entry, slice)}
    packed = list(layout.packed_index([0 if isinstance(e, slice) else e for e in index]))
    for axis, group in enumerate(layout.axes):
        dims = {factor.dim for factor in group}
        if not dims & whole:
            continue
        if not dims <= whole or dims & set(layout.padded_dims):
            raise ValueError(
                f"index has slice(None) for axis {min(dims & whole)}, which is padded or "
                "merged with an indexed axis. Pass jnp.arange(size) for it."
            )
        packed[axis] = _WHOLE
    return tuple(packed)
