"""Reducing a packed array in two stages, and the broadcast whose gradient does the same.

A tiled dimension has an outer axis and a short inner one. XLA would reduce the inner one
in every tile, a few elements at a time. It is many times faster to combine whole tiles
first. Where the short axis is kept instead, the reduced axis above it is cut into tiles.
A barrier keeps XLA from merging the stages again.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxpack import _compat, _sharding
from jaxpack.lowering.blocks import LANE

_WIDE = (np.float32, np.float64)
_NARROW = (jax.dtypes.bfloat16, np.float16, np.int8, np.uint8)
# For each reduction, the longest innermost run that makes one stage slow.
_LONGEST_RUN = {"reduce_sum": 16, "reduce_max": 8, "reduce_min": 8}
_LONGEST_NARROW_RUN = 32  # For a max or min of 1 and 2 bytes.
# A kept innermost run is slow with this many elements, or with up to a lane's bytes.
_LONGEST_KEPT_RUN = 8
_SHORTEST_CUT_TILE = 32
# With fewer tiles to combine, storing the first stage costs as much as it saves.
_FEWEST_TILES = 4
# A smaller reduction is over before a second loop has started.
_FEWEST_ELEMENTS = 1 << 14
# XLA's library fusions repeat a value so few times more slowly than they read a stored tile.
_LONGEST_REPEAT = 8


def first_stage(name: str, aval: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
    """Those of `axes` that the reduction `name` should take before the others, if any."""
    if not _can_have_stages(name, aval):
        return ()
    runs = _runs(aval, axes)
    first = tuple(itertools.chain(*[run for run in runs if run[0] in axes][:-1]))
    if runs[0][0] in first and not _compat.reduces_leading_axis_quickly():
        return ()
    longest = _LONGEST_RUN[name] if aval.dtype.itemsize > 2 else _LONGEST_NARROW_RUN
    is_short = _size(aval, runs[-1]) <= longest
    return first if is_short and _size(aval, first) >= _FEWEST_TILES else ()


def has_stages(name: str, aval: Any, axes: tuple[int, ...]) -> bool:
    return bool(_cut(name, aval, axes) or first_stage(name, aval, axes))


def reduce(y: jax.Array, name: str, axes: tuple[int, ...]) -> jax.Array:
    """The reduction `name`. A max or min needs a rule that shares its gradient among all ties."""
    first = first_stage(name, jax.typeof(y), axes)
    if not first:
        return _reduce_in_tiles(y, name, axes)
    left = _others(y, first)
    tile = lax.optimization_barrier(_reduce_in_tiles(y, name, first))
    return getattr(lax, name)(tile, tuple(left.index(axis) for axis in axes if axis in left))


def gradient_stage(like: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
    """The first stage of the sum that transposes `broadcast`, if it has one."""
    return first_stage("reduce_sum", like, _others(like, axes))


def broadcast(y: jax.Array, like: Any, axes: tuple[int, ...]) -> jax.Array:
    """`y` along `axes` of an array of type `like`. Its transpose is a sum in stages."""
    early = _others(like, gradient_stage(like, axes))

    def by_tile(y: jax.Array) -> jax.Array:
        shape = [like.shape[axis] for axis in early]
        tile = lax.broadcast_in_dim(y, shape, [early.index(axis) for axis in axes])
        return lax.broadcast_in_dim(lax.optimization_barrier(tile), like.shape, early)

    run, is_own = innermost_run(like, axes)
    if not is_own and run <= _LONGEST_REPEAT:
        return by_tile(y)
    at_once = jax.custom_jvp(lambda y: lax.broadcast_in_dim(y, like.shape, axes))
    at_once.defjvp(lambda primals, tangents: (at_once(*primals), by_tile(*tangents)))
    return at_once(y)


def innermost_run(aval: Any, axes: tuple[int, ...]) -> tuple[int, bool]:
    """Its elements, and whether it lies along `axes`."""
    last = _runs(aval, axes)[-1]
    return _size(aval, last), last[0] in axes


def _reduce_in_tiles(y: jax.Array, name: str, axes: tuple[int, ...]) -> jax.Array:
    op, tiled = getattr(lax, name), _cut(name, jax.typeof(y), axes)
    if not tiled:
        return op(y, axes)
    axis, tile = tiled
    y = lax.reshape(y, (*y.shape[:axis], y.shape[axis] // tile, tile, *y.shape[axis + 1 :]))
    first = tuple(each + (each > axis) for each in axes)
    return op(lax.optimization_barrier(op(y, first)), (_others(y, first).index(axis + 1),))


def _cut(name: str, aval: Any, axes: tuple[int, ...]) -> tuple[int, int] | None:
    """The reduced axis above a short kept run, and a tile to cut it into, if that is needed."""
    if not _can_have_stages(name, aval) or not _compat.reduces_leading_axis_quickly():
        return None
    *outer, last = _runs(aval, axes)
    run = _size(aval, last)
    is_short = run <= _LONGEST_KEPT_RUN or run * aval.dtype.itemsize <= LANE
    if not outer or last[0] in axes or not is_short:
        return None
    axis = outer[-1][-1]
    size, least = aval.shape[axis], -(-_SHORTEST_CUT_TILE // run)
    tiles = (n for n in range(least, min(8 * least, size // _FEWEST_TILES) + 1) if size % n == 0)
    return next(((axis, tile) for tile in tiles), None)


def _can_have_stages(name: str, aval: Any) -> bool:
    if not all(isinstance(size, int) for size in aval.shape) or aval.size < _FEWEST_ELEMENTS:
        return False
    # A sum of narrower floats would be rounded in between.
    dtypes = _WIDE if name == "reduce_sum" else (*_WIDE, *_NARROW)
    # Shards would exchange the first stage.
    return name in _LONGEST_RUN and aval.dtype in dtypes and not _sharding.explicit_sharding(aval)


def _runs(aval: Any, axes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The axes longer than 1, grouped into neighbours that are all in `axes` or all outside."""
    long = (axis for axis, size in enumerate(aval.shape) if size > 1)
    return [tuple(run) for _, run in itertools.groupby(long, key=axes.__contains__)]


def _others(aval: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in range(aval.ndim) if axis not in axes)


def _size(aval: Any, axes: tuple[int, ...]) -> int:
    return int(math.prod(aval.shape[axis] for axis in axes))
