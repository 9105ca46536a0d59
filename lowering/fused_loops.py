"""Where XLA's one loop for an op and its elementwise neighbours is slower than two passes."""

from __future__ import annotations

import math
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxpack._layout import Layout
from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import LANE
from jaxpack.lowering.casts import has_few_channels
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.forms import Site
from jaxpack.lowering.loop_shapes import Loops, moves_long_rows
from jaxpack.lowering.neighbours import Neighbours


def fuses_badly(layout: Layout, dtype: Any, packs: bool, site: Site) -> bool:
    width = dtype.itemsize
    # A pass of their own would unroll short rows, and seldom be faster.
    has_long_rows = layout.shape[-1] > tuning.LONGEST_UNROLLED
    if packs:
        follows = site.neighbours is Neighbours.ELEMENTWISE_PRODUCERS
        return follows and has_long_rows and _rounds_each_element(layout, dtype)
    if site.neighbours is Neighbours.WIDENING_USERS:
        return not _widens_in_vectors(layout) if site.cpu.has_avx512 else _is_tall_panel(layout)
    is_cast = site.neighbours is Neighbours.WIDE_CAST_USERS
    if not (is_cast or site.neighbours is Neighbours.ELEMENTWISE_USERS) or layout.is_pad_like:
        return False
    if has_long_rows:
        if is_cast and not site.cpu.has_avx512 and _widens_whole_vectors(layout, dtype):
            return False
        return _gathers_each_element(layout, width, site.cpu)
    # Where the arithmetic is slow anyway, as on 8-bit floats, the loop over pixels adds little.
    is_quick = site.cpu.is_newer_amd if width == 2 else dtype in (np.int8, np.uint8)
    return is_quick and has_few_channels(layout) and not _is_small(layout, width)


def _widens_whole_vectors(layout: Layout, dtype: Any) -> bool:
    """Whether each run of integer bytes becomes whole vectors of AVX2, and its lines last."""
    tile, packed = layout.tile(len(layout.shape) - 1), Loops.of(layout, packs=True)
    if dtype not in (np.int8, np.uint8) or not packed.is_run or tile % tuning.WIDENED_BYTES:
        return False
    return all(axis.stride < tuning.PAGE for axis in Loops.of(layout, packs=False).axes[-2:])


def _widens_in_vectors(layout: Layout) -> bool:
    """With AVX-512, whether the cast of float16 gathers nothing if it takes in the unpack."""
    loops = Loops.of(layout, packs=True)
    has_pairs = loops.is_run and loops.last.size == 2
    is_unrolled = has_pairs and layout.shape[-1] <= tuning.LONGEST_UNROLLED
    return layout.is_pad_like or moves_long_rows(layout) or is_unrolled


def _is_tall_panel(layout: Layout) -> bool:
    """Without AVX-512, any other unpack adds less to a cast of float16 than a pass of its own."""
    is_strided = layout.tile(len(layout.shape) - 1) == 1 and not moves_long_rows(layout)
    return is_strided and not Loops.of(layout, packs=True).interleaves_few_rows


def _rounds_each_element(layout: Layout, dtype: Any) -> bool:
    """Whether a pack's test for padding keeps LLVM from vectorising narrow floats' arithmetic."""
    is_narrow = dtype.itemsize < tuning.WORD and jnp.issubdtype(dtype, jnp.floating)
    if not (is_narrow and layout.pads) or _is_small(layout, dtype.itemsize):
        return False
    loops = Loops.of(layout, packs=True)
    if loops.is_run:
        return loops.last.size < tuning.SHORTEST_VECTORISED_RUN
    return not loops.interleaves_few_rows


def _gathers_each_element(layout: Layout, width: int, cpu: Cpu) -> bool:
    """Whether the loop of an unpack's users would divide at every element, or stride."""
    tile, is_small = layout.tile(len(layout.shape) - 1), _is_small(layout, width)
    if not 1 < tile <= tuning.LONGEST_SLOW_TILE:
        deinterleaves = 1 < Loops.of(layout, packs=False).last.stride <= tuning.TILE_SIDE
        # These cores gather slowly, and copy fast.
        return cpu.is_newer_amd and not (is_small or moves_long_rows(layout) or deinterleaves)
    shifts = tile.bit_count() == 1
    if is_small and (shifts or width >= tuning.WORD):
        return False
    if cpu.has_avx512:
        return True
    # Without AVX-512 LLVM moves pairs of words well, and whole lanes, but of bytes only plain runs.
    is_run = Loops.of(layout, packs=True).is_run
    if tile * width % LANE:
        return not (is_run and tile == 2 and width == tuning.WORD)
    return width == 1 and not (shifts and is_run)


def _is_small(layout: Layout, width: int) -> bool:
    return bool(width * math.prod(layout.packed_shape) <= tuning.MOST_FUSED_BYTES)
