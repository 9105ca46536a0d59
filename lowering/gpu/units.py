"""A layout in units: the widest pieces, up to a limit, that move whole."""

from __future__ import annotations

import math
from typing import Any

import jax

from jaxpack._layout import Factor, Layout


def has_plain_bytes(dtype: Any) -> bool:
    """Whether XLA can view an array of `dtype` as bytes."""
    return dtype.kind not in "bc" and jax.dtypes.itemsize_bits(dtype) >= 8


def in_units(layout: Layout, width: int, widest: int) -> tuple[Layout, int]:
    """The same move of bytes with the fewest factors, and the bytes in one of its elements.

    Only a padded dimension has several factors.
    """
    rank = len(layout.shape)
    merged = _merged(layout.insert_dim(width, rank, len(layout.axes)))
    (*outer, last), (*rows, row) = merged.factors, merged.shape
    if last != merged.splits[-1][-1]:
        return merged, 1
    unit = math.gcd(widest, last.size, row)
    factors = (*outer, last._replace(size=last.size // unit))
    return _merged(Layout((*rows, row // unit), (factors,))), unit


def _merged(layout: Layout) -> Layout:
    packed = [factor for factor in layout.factors if factor.size > 1]
    shape: list[int] = []
    placed: dict[int, Factor] = {}  # By the place of its first part in `packed`.
    first, previous = -1, None
    for factor in sorted(packed):
        place, is_padded = packed.index(factor), factor.dim in layout.padded_dims
        continues_dim = is_padded and previous is not None and previous.dim == factor.dim
        follows = place > 0 and packed[place - 1] == previous
        if follows and (continues_dim or not is_padded):
            placed[first] = placed[first]._replace(size=placed[first].size * factor.size)
            shape[-1] *= 1 if is_padded else factor.size
        else:
            if not continues_dim:
                shape.append(layout.shape[factor.dim] if is_padded else factor.size)
            first = place
            placed[first] = Factor(len(shape) - 1, factor.level, factor.size)
        previous = factor
    return Layout.of(shape, [[placed[place] for place in sorted(placed)]])
