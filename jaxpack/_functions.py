"""`pack` and `unpack`."""

from __future__ import annotations

import functools
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxpack import _calls
from jaxpack._arguments import errors_from, is_plain
from jaxpack._steps import TileStep


def pack(
    x: ArrayLike,
    inner_dims_pos: Any,
    inner_tiles: Any,
    outer_dims_perm: Any = None,
    *,
    padding_value: Any = None,
    strategy: str | None = None,
) -> jax.Array:
    """Tiles an array into blocks, as MLIR's `linalg.pack` does.

    Args:
      x: The array to tile.
      inner_dims_pos: The axes to tile, in the order of the tile dimensions.
      inner_tiles: The tile size for each of those axes. None is the whole axis.
      outer_dims_perm: The order of the outer dimensions, as for `numpy.transpose`.
      padding_value: The scalar that fills partial tiles; it may be traced. Required
        if a tile does not divide its axis.
      strategy: `"auto"`, `"native"`, `"portable"`, `"transpose"` or `"update_slice"`.
        All give the same values. None is the current `default_strategy`.

    Returns:
      An array whose dimensions are the tile counts of every axis, in the order of
      `outer_dims_perm`, followed by `inner_tiles`.

    Examples:
      >>> x = jnp.arange(1, 7).reshape(2, 3)
      >>> jaxpack.pack(x, (0, 1), (2, 2), padding_value=0).tolist()
      [[[[1, 2], [4, 5]], [[3, 0], [6, 0]]]]
    """
    steps = _steps("pack", inner_dims_pos, inner_tiles, outer_dims_perm)
    return _calls.pack(steps, x, padding_value, strategy)


def unpack(
    y: ArrayLike,
    inner_dims_pos: Any,
    inner_tiles: Any,
    outer_dims_perm: Any = None,
    *,
    shape: Any,
    strategy: str | None = None,
) -> jax.Array:
    """Undoes `pack` and drops its padding, as MLIR's `linalg.unpack` does.

    Args:
      y: The packed array.
      inner_dims_pos: As given to `pack`.
      inner_tiles: As given to `pack`.
      outer_dims_perm: As given to `pack`.
      shape: The shape of the array that was packed.
      strategy: As for `pack`.

    Returns:
      An array of `shape`.

    Examples:
      >>> y = jnp.array([[1, 2], [3, 0]])
      >>> jaxpack.unpack(y, 0, 2, shape=(3,)).tolist()
      [1, 2, 3]
    """
    steps = _steps("unpack", inner_dims_pos, inner_tiles, outer_dims_perm)
    return _calls.unpack(steps, y, shape, strategy)


def _steps(caller: str, pos: Any, tiles: Any, perm: Any) -> _calls.Steps:
    cacheable = is_plain(pos) and is_plain(tiles) and is_plain(perm)
    return (_cached_parse if cacheable else _parse)(caller, pos, tiles, perm)


def _parse(caller: str, pos: Any, tiles: Any, perm: Any) -> _calls.Steps:
    with errors_from(caller):
        return (TileStep.parse(pos, tiles, perm),)


_cached_parse = functools.lru_cache(maxsize=1024)(_parse)
