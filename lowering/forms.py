"""The forms that can be emitted, and which of the portable ones is fastest."""

from __future__ import annotations

import dataclasses
import enum
import math
from typing import Any

import jax

from jaxpack import _compat
from jaxpack._layout import Factor, Layout
from jaxpack.lowering import cpu_loops, tuning
from jaxpack.lowering.blocks import LANE
from jaxpack.lowering.loop_shapes import Loops, word_size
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
    has_avx512: bool = False  # The op is known to run with it. LLVM then makes other loops.
    has_slow_masks: bool = False  # It has AVX-512, but its masked moves are slow.


def portable_form(layout: Layout, dtype: Any, packs: bool, site: Site) -> Form:
    if layout.is_pad_like:
        return Form.UPDATE_SLICE if layout.pads else Form.RESHAPE
    # Merging could put a sharded dimension behind another, or hide a cancellation.
    if site.is_partitioned or site.neighbours.can_fuse or not layout.is_static:
        return Form.TRANSPOSE
    is_large = math.prod(layout.packed_shape) * dtype.itemsize >= tuning.SMALLEST_SHAPED_LOOP
    can_shape = site.platforms == ("cpu",) and _compat.has_unfused_jit()
    if can_shape and is_large and jax.dtypes.itemsize_bits(dtype) >= 8:
        shaped = _shaped_loop(layout, dtype, packs, site)
        if shaped:
            return shaped
    # Merging pays where it lengthens the run; elsewhere it is as often a loss.
    return Form.MERGED_TRANSPOSE if _merging_lengthens_run(layout) else Form.TRANSPOSE


def _innermost_factor(layout: Layout) -> Factor:
    return [factor for factor in layout.factors if factor.size != 1][-1]


def _merging_lengthens_run(layout: Layout) -> bool:
    shape, permutation = transposition(layout, packs=True)
    last = _innermost_factor(layout)
    return permutation[-1] == len(shape) - 1 and shape[-1] > last.size


def _shaped_loop(layout: Layout, dtype: Any, packs: bool, site: Site) -> Form | None:
    """The form of `cpu_loops` that beats XLA's own loop, if one does."""
    loops, width = Loops.of(layout, packs), dtype.itemsize
    if len(loops.axes) < 2 or dtype.kind in "bc":
        return None if layout.pads else Form.ISOLATED
    if loops.is_run and _sweeps_too_many_pages(loops, width):
        return None
    if not layout.pads:
        if loops.is_run:
            return _exact_run(loops, width, packs, site)
        form = _exact_transpose(loops, dtype, site)
        return None if form is Form.ISOLATED and _is_tiled_as_it_stands(layout) else form
    row = math.prod(layout.shape[layout.padded_dims[-1] :])
    if site.has_avx512 and row < tuning.SHORTEST_RAGGED_ROW and (packs or width >= tuning.WORD):
        return None
    if packs:
        return Form.ISOLATED_ROWS if _packs_faster_in_rows(layout, loops, dtype, site) else None
    return _ragged_unpack(layout, loops, width, site)


def _sweeps_too_many_pages(loops: Loops, width: int) -> bool:
    """Whether each short run would miss the TLB. XLA's own tiles take several from a page."""
    along, run = loops.axes[-2:]
    pages = along.size * min(1, along.stride * width / tuning.PAGE)
    most = tuning.MOST_PAGES if width > 1 else tuning.MOST_PAGES_OF_BYTES
    return run.size <= tuning.LONGEST_UNROLLED and pages > most


def _exact_run(loops: Loops, width: int, packs: bool, site: Site) -> Form | None:
    along, (size, *_) = loops.axes[-2:]
    if size in (2, tuning.SHORT_RUN):
        is_vectorised = along.stride <= tuning.TILE_SIDE < along.size
        return Form.ISOLATED_ROWS if is_vectorised else None
    if tuning.SHORT_RUN < size < tuning.TILE_SIDE and site.has_avx512 and not site.has_slow_masks:
        return Form.ISOLATED  # One masked move for each run.
    if size == tuning.TILE_SIDE and packs and width < tuning.WORD:
        return None  # A tile reads several rows at once.
    return Form.ISOLATED_ROWS


def _exact_transpose(loops: Loops, dtype: Any, site: Site) -> Form | None:
    along, (size, stride, *_) = loops.axes[-2:]
    width = dtype.itemsize
    if loops.interleaves:
        return Form.ISOLATED if size == tuning.TILE_SIDE else Form.ISOLATED_ROWS
    if along.stride == 1 and tuning.TILE_SIDE % along.size == tuning.TILE_SIDE % size == 0:
        return None  # Both axes lie within one tile.
    # A tile with a partial side needs masks, which are slow before AVX-512 and on AMD.
    is_partial = stride < tuning.TILE_SIDE and stride.bit_count() > 1
    is_sparse = width < tuning.WORD or (stride < tuning.SHORT_RUN and size > tuning.TILE_SIDE)
    if is_partial and is_sparse and site.has_slow_masks:
        return Form.ISOLATED_ROWS
    needs_masks = is_partial and not site.has_avx512
    is_long = size > tuning.LONGEST_UNROLLED
    shuffles = stride * width <= tuning.SHORT_STRIDE and (is_long or stride < tuning.SHORT_STRIDE)
    gains = loops.vectorises_last and (needs_masks or shuffles or not cpu_loops.has_tiles(dtype))
    return Form.ISOLATED_ROWS if gains else Form.ISOLATED


def _is_tiled_as_it_stands(layout: Layout) -> bool:
    """Whether XLA's own loop has register tiles too. It then often picks better ones."""
    shape = layout.split_shape
    return transposition(layout, packs=True)[0] == shape and shape[-1].bit_count() == 1


def _packs_faster_in_rows(layout: Layout, loops: Loops, dtype: Any, site: Site) -> bool:
    tested, width = loops.tested_dims, dtype.itemsize
    along, last = loops.axes[-2:]
    if last.counts_tiles or any(
        layout.shape[dim] < tuning.FEWEST_WHOLE_TILES * layout.tile(dim) for dim in tested
    ):
        return False
    if not loops.is_run:
        if site.has_avx512 and last.size == tuning.TILE_SIDE and last.size * width != LANE:
            return False  # LLVM interleaves so many rows well only if each column fills a lane.
        # Whole tiles that fill no whole vectors gain only if their rows were tested too.
        fills_vectors = along.size % tuning.TILE_SIDE == 0 or along.size > tuning.LONGEST_UNROLLED
        return bool(tested) and loops.interleaves and (fills_vectors or bool(last.ragged))
    longest = tuning.LONGEST_UNROLLED - bool(last.ragged)  # Its test makes a loop larger.
    if last.size > longest:
        # XLA's own loop is faster if it has masked loads or needs none, unless it widens floats.
        is_vectorised = site.has_avx512 or _ends_in_long_exact_factor(layout)
        is_fast = width >= tuning.WORD or (is_vectorised and cpu_loops.has_tiles(dtype))
        return bool(tested) and not is_fast
    if loops.vectorises_last:
        return True
    if along.size > tuning.LONGEST_UNROLLED and along.ragged:
        return False  # LLVM would vectorise across the runs, and gather each element.
    return bool(tested) and width <= tuning.WORD and last.size != tuning.SHORT_RUN


def _ends_in_long_exact_factor(layout: Layout) -> bool:
    """Whether XLA's own innermost loop is vectorised, and tests for no padding."""
    last = _innermost_factor(layout)
    return last.size > tuning.LONGEST_UNROLLED and last.dim not in layout.padded_dims


def _steps_in_scraps(layout: Layout, loops: Loops, width: int) -> bool:
    """Whether rows would move parts of vectors, where XLA's own loop moves whole ones."""
    if width >= tuning.WORD or layout.shape[-1] < tuning.SHORTEST_RAGGED_ROW:
        return False
    tile, step = width * layout.tile(len(layout.shape) - 1), width * loops.last.size
    return (tile == LANE or tile % (2 * LANE) == 0) and step < tile and step % (2 * LANE) > 0


def _ragged_unpack(layout: Layout, loops: Loops, width: int, site: Site) -> Form | None:
    if loops.is_run and loops.vectorises_last:
        is_slower = not site.has_avx512 and _steps_in_scraps(layout, loops, width)
        return None if is_slower else Form.ISOLATED_ROWS
    if not site.has_avx512:  # LLVM then often finds the runs in XLA's own loop.
        return None
    if loops.vectorises_last and 0 < loops.last.stride * width <= tuning.SHORT_STRIDE:
        return Form.ISOLATED_ROWS
    shape, permutation = transposition(layout, packs=False)
    has_runs = permutation[-1] == len(shape) - 1 and shape[-1].bit_count() == 1
    is_long = layout.shape[-1] > tuning.TILE_SIDE  # Or LLVM unrolls it, and gathers nothing.
    return Form.WORDS if has_runs and is_long and word_size(shape[-1], width) > 1 else None
