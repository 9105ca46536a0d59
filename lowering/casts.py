"""Casts that are better off apart from a layout change.

Beside a cast from or to far wider elements, one more pass over the narrow array is cheap.
It pays where XLA's fused loop would divide, or test for padding, at every element.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import tuning
from jaxpack.lowering.dataflow import Use
from jaxpack.lowering.loop_shapes import Loops


def is_better_before(other: Any, change: Any) -> bool:
    """For the equation that computes the operand of the layout change `change`."""
    layout = change.params["layout"]
    if change.primitive.name != "pack" or not is_wide_cast(other, change) or not layout.pads:
        return False
    loops = Loops.of(layout, packs=True)
    has_long_runs = loops.is_run and loops.last.size >= tuning.LONG_ROW
    is_vectorised = has_long_runs or loops.interleaves_few_rows
    return bool(layout.shape[-1] > tuning.LONGEST_UNROLLED) and not is_vectorised


def is_better_after(use: Use, change: Any) -> bool:
    layout = change.params["layout"]
    if not is_wide_cast(use.eqn, change):
        return False
    if change.primitive.name == "unpack":
        return has_few_channels(layout) and not layout.pads
    merges_axes = any(len(axis) > 1 for axis in layout.axes)
    is_flattened = merges_axes or use.value.aval.shape != layout.packed_shape
    inner = (layout.factors[-1], *(factor for factor in layout.factors if factor.level))
    is_uneven = any(factor.size.bit_count() > 1 for factor in inner)
    return is_flattened and (layout.pads or is_uneven)


def is_widened(change: Any, users: Sequence[Use]) -> bool:
    """Whether a ragged unpack of float16 feeds a matmul, or the cast with which a sum starts."""
    layout = change.params["layout"]
    is_ragged = change.primitive.name == "unpack" and layout.is_static and layout.pads
    if not is_ragged or change.outvars[0].aval.dtype != np.float16:
        return False
    return any(use.eqn.primitive.name in ("dot_general", "convert_element_type") for use in users)


def has_few_channels(layout: Layout) -> bool:
    """Whether XLA would loop over each pixel, where the kernel moves runs of them."""
    channels = layout.shape[-1]
    if not tuning.FEWEST_SLOW_CHANNELS <= channels < tuning.TILE_SIDE:
        return False
    loops = Loops.of(layout, packs=True)
    return bool(loops.is_run and loops.last.size > channels)


def is_wide_cast(other: Any, change: Any) -> bool:
    layout = change.params["layout"]
    if other.primitive.name != "convert_element_type" or not layout.is_static or layout.is_reshape:
        return False
    wide = tuning.WIDE_CAST * change.outvars[0].aval.dtype.itemsize
    return any(v.aval.dtype.itemsize >= wide for v in (*other.invars, *other.outvars))
