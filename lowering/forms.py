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
from jaxpack.lowering.stablehlo import merged_transposition


class Form(enum.Enum):
    """What is emitted."""

    NATIVE = "native"
    TRANSPOSE = "transpose"
    MERGED_TRANSPOSE = "merged transpose"
    WORDS = "transpose of words"
    ISOLATED = "isolated transpose"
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
    if site.platforms == ("cpu",) and (form := _shaped_loop(layout, dtype, packs)):
        return form
    # It pays where it lengthens the contiguous run; elsewhere it is as often a loss.
    shape, permutation = merged_transposition(layout)
    last = [factor for factor in layout.factors if factor.size != 1][-1]
    lengthens_run = permutation[-1] == len(shape) - 1 and shape[-1] > last.size
    return Form.MERGED_TRANSPOSE if lengthens_run else Form.TRANSPOSE


def _shaped_loop(layout: Layout, dtype: Any, packs: bool) -> Form | None:
    """The form of `cpu_loops` that beats XLA's own loop, if one does."""
    is_small = math.prod(layout.packed_shape) * dtype.itemsize < tuning.SMALLEST_SHAPED_LOOP
    if is_small or jax.dtypes.itemsize_bits(dtype) < 8 or not _compat.has_unfused_jit():
        return None
    shape, permutation = cpu_loops.transposition(layout, packs)
    size, is_run = shape[permutation[-1]], permutation[-1] == len(shape) - 1
    length = size * dtype.itemsize
    has_words = dtype != np.bool_ and cpu_loops.elements_per_word(size, dtype.itemsize) > 1
    is_short = has_words and length <= tuning.SHORT_WORD
    if layout.pads:  # Around an isolated loop, the pad or slice would be a second pass.
        gains = is_short if packs else has_words and size.bit_count() == 1
        return Form.WORDS if is_run and gains else None
    if not is_run:
        return Form.ISOLATED_WORDS if is_short else Form.ISOLATED
    if length <= tuning.ONE_VECTOR:
        return None
    # XLA moves runs in tiles whose sides are powers of two, and partial tiles are slow.
    has_whole_tiles = all(side.bit_count() == 1 for side in shape[-3:])
    return Form.ISOLATED_WORDS if has_words and not has_whole_tiles else Form.ISOLATED
