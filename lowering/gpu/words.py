"""The portable form for CUDA: XLA's own loop, over words that hold several narrow elements.

A GPU thread works out an address for each element that it moves, which takes longer than moving
one or two bytes. XLA's GPU compiler views an array as words for free.
"""

from __future__ import annotations

import math
from typing import Any

import jax
import numpy as np
from jax import lax

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering import stablehlo
from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.units import has_plain_bytes, in_units


def gains_by_words(layout: Layout, dtype: Any) -> bool:
    is_large = math.prod(layout.packed_shape) * dtype.itemsize >= tuning.FEWEST_BYTES
    if not (is_large and has_plain_bytes(dtype) and _compat.views_gpu_words()):
        return False
    return bool(in_units(layout, dtype.itemsize, tuning.WORD)[1] > dtype.itemsize)


def move(x: Any, *padding: Any, layout: Layout, packs: bool) -> jax.Array:
    width = x.dtype.itemsize
    in_words, size = in_units(layout, width, tuning.WORD)
    word = np.dtype(f"uint{8 * size}")
    words = _kept_flat(lax.bitcast_convert_type(x.reshape(-1, size // width), word))
    if packs:
        ones = word.type(sum(256**first for first in range(0, size, width)))
        values = (lax.bitcast_convert_type(each, f"uint{8 * width}") for each in padding)
        repeated = (value.astype(word) * ones for value in values)
        words = words.reshape(in_words.shape)
        moved = stablehlo.pack_by_transpose(words, *repeated, layout=in_words, merge=True)
    else:
        moved = stablehlo.unpack_by_transpose(words, layout=in_words, merge=True)
    elements = lax.bitcast_convert_type(_kept_flat(moved), x.dtype)
    return elements.reshape(layout.packed_shape if packs else layout.shape)


def _kept_flat(words: jax.Array) -> jax.Array:
    """XLA would otherwise move the transpose past the cast, and back to narrow elements."""
    return lax.optimization_barrier(words.ravel())
