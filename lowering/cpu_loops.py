"""Transposes shaped so that XLA's CPU compiler emits a good loop for them.

XLA loops over the shape at the root of a fusion. A reshape after a transpose becomes
that root, and the loop then divides at every element. A call that is inlined after
fusion keeps the reshapes out, and lets us choose the loop's shape.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
from jax import lax

from jaxpack import _compat
from jaxpack._layout import Layout, Shape
from jaxpack.lowering import stablehlo

_WORD = 8  # Bytes.

_Shaped: TypeAlias = tuple[Shape, Callable[[Any], jax.Array]]  # What to read, and how to move it.
Loop: TypeAlias = Callable[[Shape, list[int], Any], _Shaped]


def pack_in_words(x: Any, *padding: Any, layout: Layout) -> jax.Array:
    shape, move = in_words(*stablehlo.transposition(layout, True), x.dtype)
    split = lax.reshape(stablehlo.pad(x, padding, layout), shape)
    return lax.reshape(move(split), layout.packed_shape)


def unpack_in_words(y: Any, *, layout: Layout) -> jax.Array:
    shape, move = in_words(*stablehlo.transposition(layout, False), y.dtype)
    return stablehlo.trim(move(lax.reshape(y, shape)), layout)


def isolated(x: Any, *_: Any, layout: Layout, packs: bool, loop: Loop) -> jax.Array:
    """Packs or unpacks a layout without padding, in a loop that XLA fuses with nothing."""
    shape, move = loop(*stablehlo.transposition(layout, packs), x.dtype)
    moved = _compat.unfused_jit(move)(x.reshape(shape))
    # XLA gives a new axis of size 1 a layout that costs a copy, unless the operand is flat.
    flat = lax.optimization_barrier(moved.ravel())
    return lax.reshape(flat, layout.packed_shape if packs else layout.shape)


def elements_per_word(size: int, width: int) -> int:
    """How many of `size` elements, of `width` bytes each, can move as one integer."""
    return math.gcd(size, max(1, _WORD // width))


def in_tiles(shape: Shape, permutation: list[int], dtype: Any) -> _Shaped:
    """A plain transpose, which XLA moves in register tiles of up to 8 elements a side."""
    return shape, functools.partial(stablehlo.on_bits(lax.transpose), permutation=permutation)


def in_rows(shape: Shape, permutation: list[int], dtype: Any) -> _Shaped:
    """A transpose in nested loops, whose innermost LLVM vectorises."""
    return shape, functools.partial(_transpose_untiled, permutation=permutation)


def in_words(shape: Shape, permutation: list[int], dtype: Any) -> _Shaped:
    """A transpose with one word split off the axis that is written last."""
    last = permutation[-1]
    count = elements_per_word(shape[last], dtype.itemsize)
    if count < shape[last]:
        shape = (*shape[:last], shape[last] // count, count, *shape[last + 1 :])
        permutation = [axis + (axis > last) for axis in permutation] + [last + 1]
    return shape, functools.partial(_transpose_words, permutation=permutation)


def _transpose_untiled(x: Any, permutation: Sequence[int]) -> jax.Array:
    """Swaps each element's halves and back: XLA tiles no loop with shifts, and LLVM drops them."""
    unsigned = np.dtype(f"uint{8 * x.dtype.itemsize}")
    half = unsigned.type(4 * x.dtype.itemsize)

    def swapped(bits: jax.Array) -> jax.Array:
        return (bits << half) | (bits >> half)

    moved = lax.transpose(swapped(lax.bitcast_convert_type(x, unsigned)), permutation)
    return lax.bitcast_convert_type(swapped(moved), x.dtype)


def _transpose_words(x: Any, permutation: Sequence[int]) -> jax.Array:
    """Joins the last axis into one integer and parts it again, which LLVM makes one move."""
    bits = 8 * x.dtype.itemsize
    parts = lax.transpose(lax.bitcast_convert_type(x, f"uint{bits}"), permutation)
    word = np.dtype(f"uint{bits * parts.shape[-1]}").type
    joined = functools.reduce(
        lax.bitwise_or,
        (parts[..., i : i + 1].astype(word) << word(bits * i) for i in range(parts.shape[-1])),
    )
    shifts = lax.broadcasted_iota(word, parts.shape, parts.ndim - 1) * word(bits)
    return lax.bitcast_convert_type((joined >> shifts).astype(parts.dtype), x.dtype)
