"""Transposes shaped so that XLA's CPU compiler emits a good loop for them.

XLA loops over the shape at the root of a fusion. A reshape after a transpose becomes
that root, and the loop then divides at every element. A call that is inlined after
fusion keeps the reshapes out, and lets us choose the loop's shape.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxpack import _compat
from jaxpack._layout import Layout, Shape
from jaxpack.lowering import stablehlo

_WORD = 8  # Bytes.


def pack_in_words(x: Any, *padding: Any, layout: Layout) -> jax.Array:
    shape, permutation = _in_words(*stablehlo.transposition(layout, True), x.dtype.itemsize)
    split = lax.reshape(stablehlo.pad(x, padding, layout), shape)
    return lax.reshape(_transpose_words(split, permutation), layout.packed_shape)


def unpack_in_words(y: Any, *, layout: Layout) -> jax.Array:
    shape, permutation = _in_words(*stablehlo.transposition(layout, False), y.dtype.itemsize)
    return stablehlo.trim(_transpose_words(lax.reshape(y, shape), permutation), layout)


def isolated(x: Any, *_: Any, layout: Layout, packs: bool, in_words: bool) -> jax.Array:
    """Packs or unpacks a layout without padding, in a loop that XLA fuses with nothing."""
    shape, permutation = stablehlo.transposition(layout, packs)
    if in_words:
        shape, permutation = _in_words(shape, permutation, x.dtype.itemsize)
    move = _transpose_words if in_words else stablehlo.on_bits(lax.transpose)
    moved = _compat.unfused_jit(functools.partial(move, permutation=permutation))(x.reshape(shape))
    # XLA gives a new axis of size 1 a layout that costs a copy, unless the operand is flat.
    flat = lax.optimization_barrier(moved.ravel())
    return lax.reshape(flat, layout.packed_shape if packs else layout.shape)


def elements_per_word(size: int, width: int) -> int:
    """How many of `size` elements, of `width` bytes each, can move as one integer."""
    return math.gcd(size, max(1, _WORD // width))


def _in_words(shape: Shape, permutation: list[int], width: int) -> tuple[Shape, list[int]]:
    """Splits one word off the axis that is written last."""
    last = permutation[-1]
    count = elements_per_word(shape[last], width)
    if count == shape[last]:
        return shape, permutation
    split = (*shape[:last], shape[last] // count, count, *shape[last + 1 :])
    return split, [axis + (axis > last) for axis in permutation] + [last + 1]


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
