"""The forms that can be emitted, and which of the portable ones is fastest."""

from __future__ import annotations

import dataclasses
import enum
import math
from typing import Any

import jax
import numpy as np

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering import cpu_loops, tuning
from jaxpack.lowering.neighbours import Neighbours
from jaxpack.lowering.stablehlo import transposition


class Form(enum.Enum):
    """What is emitted."""

    NATIVE = "native"
    TRANSPOSE = "transpose"
    MERGED_TRANSPOSE = "merged transpose"
    WORDS = "transpose of words"
    ISOLATED = "isolated transpose"
    ISOLATED_ROWS = "isolated transpose of rows"
    ISOLATED_WORDS = "isolated transpose of words"
    UPDATE_SLICE = "update_slice"
    RESHAPE = "reshape"


@dataclasses.dataclass(frozen=True)
class Site:
    """Where an op is lowered."""

    platforms: tuple[str, ...]
    is_export: bool = False
    is_partitioned: bool = False  # XLA has yet to split the op across devices.
    knows_shards: bool = False  # The types say what each device holds.
    neighbours: Neighbours = Neighbours.NONE


def portable_form(layout: Layout, dtype: Any, packs: bool, site: Site) -> Form:
    if layout.is_pad_like:
        return Form.UPDATE_SLICE if layout.pads else Form.RESHAPE
    # Merging could put a sharded dimension behind another, or hide a cancellation.
    if site.is_partitioned or site.neighbours.can_fuse or not layout.is_static:
        return Form.TRANSPOSE
    is_large = math.prod(layout.packed_shape) * dtype.itemsize >= tuning.SMALLEST_SHAPED_LOOP
    can_shape = site.platforms == ("cpu",) and _compat.has_unfused_jit()
    if can_shape and is_large and jax.dtypes.itemsize_bits(dtype) >= 8:
        shaped = _shaped_loop(layout, dtype, packs)
        if shaped:
            return shaped
    # Merging pays where it lengthens the run; elsewhere it is as often a loss.
    return Form.MERGED_TRANSPOSE if _merging_lengthens_run(layout) else Form.TRANSPOSE


def _merging_lengthens_run(layout: Layout) -> bool:
    shape, permutation = transposition(layout, packs=True)
    last = [factor for factor in layout.factors if factor.size != 1][-1]
    return permutation[-1] == len(shape) - 1 and shape[-1] > last.size


def _shaped_loop(layout: Layout, dtype: Any, packs: bool) -> Form | None:
    """The form of `cpu_loops` that beats XLA's own loop, if one does."""
    shape, permutation = transposition(layout, packs)
    width, size = dtype.itemsize, shape[permutation[-1]]  # Of the axis that is written last.
    is_run, is_power_of_two = permutation[-1] == len(shape) - 1, size.bit_count() == 1
    has_words = dtype != np.bool_ and cpu_loops.elements_per_word(size, width) > 1
    is_one_word = has_words and size * width <= tuning.SHORT_WORD
    if layout.pads:  # Around an isolated loop, the pad or slice would be a second pass.
        gains = is_one_word if packs else has_words and is_power_of_two
        return Form.WORDS if is_run and gains else None
    if not is_run:
        if is_one_word:
            return Form.ISOLATED_WORDS if size > 2 else None
        reads_one_word = shape[-1] * width in (2, tuning.SHORT_WORD)
        return None if reads_one_word else Form.ISOLATED
    if size > tuning.LONGEST_UNROLLED and dtype.kind not in "bc":
        return Form.ISOLATED_ROWS
    if is_power_of_two and size <= tuning.TILE_SIDE:
        return None
    if packs and size * width % tuning.ONE_VECTOR == 0 and _merging_lengthens_run(layout):
        return None
    # Partial tiles are slow, and so are whole ones of narrow elements.
    tiles_well = width >= tuning.WORD and all(side.bit_count() == 1 for side in shape[-3:])
    return Form.ISOLATED_WORDS if has_words and not tiles_well else Form.ISOLATED
