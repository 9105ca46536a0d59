"""How a sharding passes through a layout: it follows each leading factor."""

from __future__ import annotations

import math
from typing import Any

import jax
from jax.core import ShapedArray

from jaxpack._layout import Axes, Layout, Shape, extent


def packed_aval(source: ShapedArray, layout: Layout) -> ShapedArray:
    entries: list[Any] = [None] * len(layout.axes)
    for dim, entry in enumerate(source.sharding.spec.partitions):
        if entry is None:
            continue
        axis = outer_axis(layout.axes, dim)
        _check_whole_tiles("pack", layout, dim, entry, source.sharding.mesh)
        if axis is not None:
            entries[axis] = entry
        elif _shard_count(entry, source.sharding.mesh) > 1:
            raise ValueError(
                f"pack: axis {dim} is sharded over {entry!r}, but the layout merges it "
                "behind another axis, which would interleave its shards. Replicate "
                "it first with jax.sharding.reshard."
            )
    return _resharded(source, layout.packed_shape, entries)


def source_aval(packed: ShapedArray, layout: Layout) -> ShapedArray:
    entries: list[Any] = [None] * len(layout.shape)
    dims = {outer_axis(layout.axes, dim): dim for dim in range(len(layout.shape))}
    for axis, entry in enumerate(packed.sharding.spec.partitions):
        if entry is None:
            continue
        if axis in dims:
            _check_whole_tiles("unpack", layout, dims[axis], entry, packed.sharding.mesh)
            entries[dims[axis]] = entry
        elif _shard_count(entry, packed.sharding.mesh) > 1:
            raise ValueError(
                f"unpack: axis {axis} of the packed array is a tile dimension of size "
                f"{packed.shape[axis]} and is sharded over {entry!r}, so no shard holds "
                "a whole tile. Shard an outer dimension instead, with "
                "jax.sharding.reshard and Tiling.packed_spec."
            )
    return _resharded(packed, layout.shape, entries)


def outer_axis(axes: Axes, dim: int) -> int | None:
    """The packed axis that starts with the leading factor of `dim`."""
    for axis, group in enumerate(axes):
        for factor in group:
            if factor[:2] == (dim, 0):
                return axis
            if factor.size != 1:
                break
    return None


def shard_layout(layout: Layout, source: ShapedArray) -> Layout:
    """The layout of one shard of `source`."""
    sharding = source.sharding
    counts = [_shard_count(entry, sharding.mesh) for entry in sharding.spec.partitions]
    return Layout(
        tuple(size // count for size, count in zip(layout.shape, counts, strict=True)),
        tuple(
            tuple(f if f.level else f._replace(size=f.size // counts[f.dim]) for f in a)
            for a in layout.axes
        ),
    )


def explicit_sharding(x: Any) -> Any:
    """The sharding in the type of `x`, for `out_sharding=`, or None if it has none."""
    sharding = (x if isinstance(x, ShapedArray) else jax.typeof(x)).sharding
    return sharding if any(sharding.spec.partitions) else None


def _check_whole_tiles(op: str, layout: Layout, dim: int, entry: Any, mesh: Any) -> None:
    shards = _shard_count(entry, mesh)
    count = extent(layout.splits[dim][:1])
    if shards == 1 or (dim not in layout.padded_dims and count % shards == 0):
        return
    size, tile = layout.shape[dim], layout.tile(dim)
    shard = size // shards if size % shards == 0 else f"{size}/{shards}"
    raise ValueError(
        f"{op}: axis {dim} of size {size} is sharded over {entry!r} into shards of size "
        f"{shard}, which tile {tile} straddles. Use a tile that divides the shard size, "
        f"make the axis a multiple of {tile * shards}, or replicate it with "
        "jax.sharding.reshard."
    )


def _shard_count(entry: Any, mesh: Any) -> int:
    names = () if entry is None else entry if isinstance(entry, tuple) else (entry,)
    return int(math.prod(mesh.shape[name] for name in names))


def _resharded(aval: ShapedArray, shape: Shape, entries: list[Any]) -> ShapedArray:
    spec = aval.sharding.spec.update(partitions=tuple(entries))
    return aval.update(shape=shape, sharding=aval.sharding.update(spec=spec))
