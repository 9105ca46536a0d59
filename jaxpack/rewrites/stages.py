"""Reducing a packed array in two stages, and the broadcast whose gradient does the same.

A tiled dimension has an outer axis and a short inner one. XLA would reduce the inner one
in every tile, a few elements at a time. It is many times faster to combine whole tiles
first. A barrier keeps XLA from merging the stages again.
"""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxpack import _compat, _sharding

# For each reduction, the longest innermost run that makes one stage slow.
_LONGEST_RUN = {"reduce_sum": 16, "reduce_max": 8, "reduce_min": 8}
# With fewer tiles to combine, storing the first stage costs as much as it saves.
_FEWEST_TILES = 4
# A smaller reduction is over before a second loop has started.
_FEWEST_ELEMENTS = 1 << 14
# XLA's library fusions repeat a value so few times more slowly than they read a stored tile.
_LONGEST_REPEAT = 8


def first_stage(name: str, aval: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
    """Those of `axes` that the reduction `name` should take before the others, if any."""
    if not all(isinstance(size, int) for size in aval.shape) or aval.size < _FEWEST_ELEMENTS:
        return ()
    # Narrower floats would be rounded in between, and shards would exchange the first stage.
    if aval.dtype not in (np.float32, np.float64) or _sharding.explicit_sharding(aval):
        return ()
    runs = _runs(aval, axes)
    first = tuple(itertools.chain(*[run for run in runs if run[0] in axes][:-1]))
    if runs[0][0] in first and not _compat.reduces_leading_axis_quickly():
        return ()
    is_short = _size(aval, runs[-1]) <= _LONGEST_RUN.get(name, 0)
    return first if is_short and _size(aval, first) >= _FEWEST_TILES else ()


def reduce(y: jax.Array, name: str, axes: tuple[int, ...]) -> jax.Array:
    """The reduction `name`. A max or min needs a rule that shares its gradient among all ties."""
    op, first = getattr(lax, name), first_stage(name, jax.typeof(y), axes)
    if not first:
        return op(y, axes)
    left = _others(y, first)
    tile = lax.optimization_barrier(op(y, first))
    return op(tile, tuple(left.index(axis) for axis in axes if axis in left))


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

    last = _runs(like, axes)[-1]
    if last[0] not in axes and _size(like, last) <= _LONGEST_REPEAT:
        return by_tile(y)
    at_once = jax.custom_jvp(lambda y: lax.broadcast_in_dim(y, like.shape, axes))
    at_once.defjvp(lambda primals, tangents: (at_once(*primals), by_tile(*tangents)))
    return at_once(y)


def _runs(aval: Any, axes: tuple[int, ...]) -> list[tuple[int, ...]]:
    """The axes longer than 1, grouped into neighbours that are all in `axes` or all outside."""
    long = (axis for axis, size in enumerate(aval.shape) if size > 1)
    return [tuple(run) for _, run in itertools.groupby(long, key=axes.__contains__)]


def _others(aval: Any, axes: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(axis for axis in range(aval.ndim) if axis not in axes)


def _size(aval: Any, axes: tuple[int, ...]) -> int:
    return int(math.prod(aval.shape[axis] for axis in axes))
