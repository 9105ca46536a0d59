"""Portable ops in the loops that `loop_shapes.py` asks for.

XLA would fuse the last reshape into an op, and loop over the shape that this leaves. A call
that is inlined after fusion keeps it out, and so lets us choose the shape.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxpack import _compat
from jaxpack._layout import Layout, Shape
from jaxpack.lowering import stablehlo
from jaxpack.lowering.loop_shapes import Loops, Nesting, word_size

_Move: TypeAlias = Callable[..., jax.Array]


def isolated(move: _Move, packs: bool) -> _Move:
    """Runs `move`, which may leave its result in any shape, so that XLA fuses it with nothing."""

    def move_apart(x: Any, *padding: Any, layout: Layout) -> jax.Array:
        if not layout.pads:
            x, padding = x.reshape(stablehlo.transposition(layout, packs)[0]), ()
        moved = _compat.unfused_jit(functools.partial(move, layout=layout))(x, *padding)
        # XLA gives a new axis of size 1 a layout that costs a copy, unless the operand is flat.
        flat = lax.optimization_barrier(moved.ravel())
        return lax.reshape(flat, layout.packed_shape if packs else layout.shape)

    return move_apart


def has_tiles(dtype: Any) -> bool:
    """XLA has none for 8-bit floats."""
    return dtype.itemsize > 1 or not jnp.issubdtype(dtype, jnp.floating)


def in_tiles(x: Any, *, layout: Layout, packs: bool) -> jax.Array:
    """A plain transpose, which XLA moves in register tiles of up to 8 elements a side."""
    return lax.transpose(x, stablehlo.transposition(layout, packs)[1])


def in_rows(x: Any, *padding: Any, layout: Layout, packs: bool, nesting: Nesting) -> jax.Array:
    """Nested loops, of which LLVM unrolls the short inner ones and vectorises the next."""
    loops = Loops.of(layout, packs).nested(nesting)
    if not layout.pads:
        moved = _transpose_untiled(x, stablehlo.transposition(layout, packs)[1])
    elif packs:
        moved = _pack_in_parts(x, padding, layout, loops, sorted(loops.tested_dims))
    else:
        moved = stablehlo.unpack_by_transpose(x, layout=layout, merge=True)
    return moved.reshape(loops.shared_shape)


def unpack_in_words(y: Any, *, layout: Layout) -> jax.Array:
    """One loop over each ragged row, which gathers up to 8 bytes at a time."""
    shape, permutation = stablehlo.transposition(layout, False)
    count = word_size(shape[-1], y.dtype.itemsize)
    split = lax.reshape(y, (*shape[:-1], shape[-1] // count, count))
    return stablehlo.trim(_as_words(lax.transpose(split, [*permutation, len(shape)])), layout)


def _transpose_untiled(x: Any, permutation: Sequence[int]) -> jax.Array:
    """Reverses an axis and back: XLA tiles no loop with a reverse, and the indices cancel.

    Arithmetic would do that too, but JAX hands a program that has any to another thread.
    """
    if not has_tiles(x.dtype):  # XLA would widen these for a reverse.
        return lax.transpose(x, permutation)
    return lax.rev(lax.transpose(lax.rev(x, permutation[:1]), permutation), [0])


def _pack_in_parts(
    x: Any, padding: Sequence[Any], part: Layout, loops: Loops, ragged: Sequence[int]
) -> jax.Array:
    """Packs the edge of each `ragged` dimension apart, so that whole tiles test for no padding."""
    if not ragged:
        packed = stablehlo.pack_by_transpose(x, *padding, layout=part, merge=True)
        return packed.reshape(loops.shape_of(part))
    dim, *rest = ragged
    size, tile, tiles = part.shape[dim], part.tile(dim), part.splits[dim][0].size
    whole, edge = lax.split(x, (size - size % tile, size % tile), dim)
    parts = (
        _pack_in_parts(whole, padding, _cut(part, whole.shape, dim, size // tile), loops, rest),
        _pack_in_parts(edge, padding, _cut(part, edge.shape, dim, tiles - size // tile), loops, ()),
    )
    return lax.concatenate(parts, loops.tile_counter(dim))


def _cut(layout: Layout, shape: Shape, dim: int, tiles: int) -> Layout:
    """The layout of a source of `shape` that keeps only `tiles` tiles of `dim`."""
    lead = layout.splits[dim][0]
    axes = (tuple(f._replace(size=tiles) if f == lead else f for f in axis) for axis in layout.axes)
    return Layout(shape, tuple(axes))


def _as_words(x: Any) -> jax.Array:
    """Joins the last axis into one integer and parts it again, which LLVM makes one move."""
    bits = 8 * x.dtype.itemsize
    parts = lax.bitcast_convert_type(x, f"uint{bits}")
    word = np.dtype(f"uint{bits * parts.shape[-1]}").type
    joined = functools.reduce(
        lax.bitwise_or,
        (parts[..., i : i + 1].astype(word) << word(bits * i) for i in range(parts.shape[-1])),
    )
    shifts = lax.broadcasted_iota(word, parts.shape, parts.ndim - 1) * word(bits)
    return lax.bitcast_convert_type((joined >> shifts).astype(parts.dtype), x.dtype)
