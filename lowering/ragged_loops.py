"""Which loop of `cpu_loops.py` is fastest for an op that pads or trims."""

from __future__ import annotations

import math
from typing import Any

from jaxpack._layout import Layout
from jaxpack.lowering import cpu_loops, tuning
from jaxpack.lowering.blocks import LANE
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.forms import Form
from jaxpack.lowering.loop_shapes import (
    Loops,
    Nesting,
    ends_in_long_exact_factor,
    innermost_factor,
    word_size,
)
from jaxpack.lowering.stablehlo import transposition


def fastest(layout: Layout, loops: Loops, dtype: Any, packs: bool, cpu: Cpu) -> Form | None:
    """None stands for XLA's own loop, which is harder to beat with the masks of AVX-512."""
    width = dtype.itemsize
    if not cpu.has_avx512:
        if loops.is_run:
            return (_pack_of_runs if packs else _unpack_of_runs)(layout, loops, width)
        return _transposing_pack(layout, loops, width) if packs else None
    if packs and cpu.is_amd:  # Its masked loads are too slow for these interleaves.
        if loops.interleaves_pairs and _has_whole_tiles(layout, loops.nested(Nesting.JOINED)):
            return Form.ISOLATED_JOINED
        if loops.is_run and (form := _pack_of_tiny_runs(layout, loops, width)):
            return form
        if width < tuning.WORD and _is_short_interleave(loops):
            return _transposing_pack(layout, loops, width)
    row = math.prod(layout.shape[layout.padded_dims[-1] :])
    if row < tuning.SHORTEST_RAGGED_ROW and (packs or width >= tuning.WORD):
        return None
    if packs:
        return Form.ISOLATED_ROWS if _rows_beat_masks(layout, loops, dtype, cpu) else None
    return _unpack_with_gathers(layout, loops, dtype, cpu)


def _pack_of_runs(layout: Layout, loops: Loops, width: int) -> Form | None:
    along, last = loops.axes[-2:]
    if not _has_whole_tiles(layout, loops):
        return None
    if last.size in (2, tuning.SHORT_RUN) and width >= tuning.WORD and along.crowds(width):
        return None
    if _joins_runs(loops, width) and _has_whole_tiles(layout, loops.nested(Nesting.JOINED)):
        return Form.ISOLATED_JOINED
    if last.size == tuning.SHORT_RUN and width >= tuning.WORD:
        return None  # XLA's own loop moves each run as one vector.
    if not _is_long_run(loops):
        return Form.ISOLATED_ROWS if _unrolls_runs(loops, width) else None
    if width < tuning.WORD:
        gains = not ends_in_long_exact_factor(layout)
    else:  # XLA's own loop has masked loads for these, which cost more in a shorter run.
        gains = width == tuning.WORD and last.size <= tuning.LONGEST_MASKED_RUN
    return Form.ISOLATED_ROWS if loops.tested_dims and gains else None


def _pack_of_tiny_runs(layout: Layout, loops: Loops, width: int) -> Form | None:
    """With AVX-512 on AMD, where XLA's own loop would mask each of them."""
    along, last = loops.axes[-2:]
    is_tiny = last.size <= tuning.SHORT_RUN and along.size <= tuning.LONGEST_UNROLLED
    if not (is_tiny and loops.can_join and loops.tested_dims and _has_whole_tiles(layout, loops)):
        return None
    if last.size == tuning.SHORT_RUN and width > 1:
        return None  # These gain as often as they lose, by up to 2.7 times.
    if along.size < tuning.TILE_SIDE:
        return Form.ISOLATED_JOINED if width != 2 else None
    if last.size == 2 and width > 1 and loops.can_unroll:
        return Form.ISOLATED_UNROLLED
    return Form.ISOLATED_ROWS if last.size == tuning.SHORT_RUN else None


def _joins_runs(loops: Loops, width: int) -> bool:
    if not loops.can_join:
        return False
    if loops.last.size in (2, tuning.SHORT_RUN):
        # In between, LLVM unrolls both loops and interleaves their rows.
        interleaves = tuning.TILE_SIDE < loops.joined_size < tuning.LONGEST_UNROLLED
        return bool(loops.tested_dims) and not interleaves
    return width < tuning.WORD and loops.last.size * width == LANE


def _transposing_pack(layout: Layout, loops: Loops, width: int) -> Form | None:
    along, last = loops.axes[-2:]
    reads_rows, unrolled = along.stride == 1, loops.nested(Nesting.UNROLLED)
    # LLVM interleaves eight rows, but not four groups of two.
    is_eight = last.size == tuning.TILE_SIDE and (loops.interleaves or (reads_rows and width == 1))
    if is_eight and _has_whole_tiles(layout, unrolled):
        return Form.ISOLATED_UNROLLED if unrolled.tested_dims else None
    if loops.vectorises_last and width <= tuning.WORD:
        # XLA's own loop is so slow here that one whole tile pays.
        return Form.ISOLATED_ROWS if _has_whole_tiles(layout, loops, fewest=1) else None
    if not (loops.tested_dims and _has_whole_tiles(layout, loops)):
        return None
    is_vectorised = width < tuning.WORD or (reads_rows and along.size == tuning.TILE_SIDE)
    gains = (last.size < tuning.TILE_SIDE and is_vectorised) or _interleaves_whole_tiles(loops)
    return Form.ISOLATED_ROWS if gains else None


def _unpack_of_runs(layout: Layout, loops: Loops, width: int) -> Form | None:
    """LLVM often finds the runs in XLA's own loop, unless that divides by the last tile."""
    along, (size, *_) = loops.axes[-2:]
    dim = len(layout.shape) - 1
    divides = along.stride == 0 and dim in layout.padded_dims and layout.tile(dim).bit_count() > 1
    is_long = loops.can_join and loops.joined_size > tuning.LONGEST_UNROLLED
    finds_runs = width >= tuning.WORD or (width > 1 and not divides)
    if size == tuning.TILE_SIDE and is_long and finds_runs:
        return Form.ISOLATED_JOINED
    if loops.vectorises_last:
        return None if _steps_in_scraps(layout, loops, width) else Form.ISOLATED_ROWS
    if size == 2:
        fewest = tuning.LONGEST_UNROLLED if width > 1 else tuning.MOST_UNROLLED_BYTE_PAIRS
        gains = divides and loops.can_unroll and along.size > fewest
    else:
        gains = divides or (size > tuning.SHORT_RUN and width < tuning.WORD)
    return Form.ISOLATED_UNROLLED if gains and size < tuning.TILE_SIDE else None


def _rows_beat_masks(layout: Layout, loops: Loops, dtype: Any, cpu: Cpu) -> bool:
    """Whether a pack is faster in rows than with the masked loads of AVX-512."""
    width, size = dtype.itemsize, loops.last.size
    if not _has_whole_tiles(layout, loops):
        return False
    if not loops.is_run:
        # LLVM interleaves so many rows well only if each column fills a lane.
        is_slow = size == tuning.TILE_SIDE and size * width != LANE
        return _interleaves_whole_tiles(loops) and not is_slow
    if _is_long_run(loops):
        # XLA's own loop is faster, unless it widens floats or masks a few channels on AMD.
        has_slow_masks = cpu.is_amd and width <= tuning.WORD and _ends_in_few_channels(layout)
        keeps_up = cpu_loops.has_tiles(dtype) or (cpu.is_amd and ends_in_long_exact_factor(layout))
        return bool(loops.tested_dims) and (has_slow_masks or not keeps_up)
    return size != tuning.SHORT_RUN and _unrolls_runs(loops, width)


def _unpack_with_gathers(layout: Layout, loops: Loops, dtype: Any, cpu: Cpu) -> Form | None:
    width = dtype.itemsize
    is_close = loops.is_run or 0 < loops.last.stride * width <= tuning.SHORT_STRIDE
    if loops.vectorises_last and (is_close or (cpu.is_amd and _picks_from_groups(loops))):
        return Form.ISOLATED_ROWS
    if cpu.is_amd and width <= tuning.WORD and _has_exact_pairs(loops):
        if loops.vectorises_across_runs:
            return Form.ISOLATED_ROWS
        if loops.can_unroll:
            return Form.ISOLATED_UNROLLED
    shape, permutation = transposition(layout, packs=False)
    has_runs = permutation[-1] == len(shape) - 1 and shape[-1].bit_count() == 1
    # LLVM unrolls a shorter row, and gathers nothing. On AMD, its masks can lose to single moves.
    needs_masks = cpu.is_amd and not loops.is_run and cpu_loops.has_tiles(dtype)
    shortest = tuning.SHORTEST_RAGGED_ROW if needs_masks else tuning.TILE_SIDE + 1
    if has_runs and layout.shape[-1] >= shortest and word_size(shape[-1], width) > 1:
        return Form.WORDS
    # AMD's cores gather single elements slowly.
    gains = cpu.is_amd and loops.is_run and layout.shape[-1] > tuning.LONGEST_UNROLLED
    return Form.ISOLATED_ROWS if gains else None


def _picks_from_groups(loops: Loops) -> bool:
    """Whether a short loop takes one of every 2, 4 or 8 elements, as from a VNNI tile."""
    size, stride, *_ = loops.last
    is_short = 2 * size <= tuning.LONGEST_UNROLLED
    return is_short and stride > 0 and tuning.TILE_SIDE % stride == 0


def _has_exact_pairs(loops: Loops) -> bool:
    """Whether the rows are made of runs of two elements, and are not ragged."""
    return loops.is_run and loops.last.size == 2 and loops.axes[-2].stride > 0


def _has_whole_tiles(layout: Layout, loops: Loops, fewest: int = tuning.FEWEST_WHOLE_TILES) -> bool:
    """Whether a pack has enough of them to pack its edges apart."""
    return not loops.last.counts_tiles and all(
        layout.shape[dim] >= fewest * layout.tile(dim) for dim in loops.tested_dims
    )


def _interleaves_whole_tiles(loops: Loops) -> bool:
    along, last = loops.axes[-2:]
    # Whole tiles that fill no whole vectors gain only if their rows were tested too.
    fills_vectors = along.size % tuning.TILE_SIDE == 0 or along.size > tuning.LONGEST_UNROLLED
    return bool(loops.tested_dims) and loops.interleaves and (fills_vectors or bool(last.ragged))


def _is_short_interleave(loops: Loops) -> bool:
    """Whether it reads four or eight rows side by side, each long or a power of two."""
    along, last = loops.axes[-2:]
    has_rows = last.size in (tuning.SHORT_RUN, tuning.TILE_SIDE)
    return has_rows and along.stride == 1 and (loops.interleaves or along.size.bit_count() == 1)


def _is_long_run(loops: Loops) -> bool:
    """Whether LLVM leaves it a loop. A test for padding makes one larger."""
    return loops.last.size > tuning.LONGEST_UNROLLED - bool(loops.last.ragged)


def _unrolls_runs(loops: Loops, width: int) -> bool:
    along = loops.axes[-2]
    if loops.vectorises_last:
        return True
    if along.size > tuning.LONGEST_UNROLLED and along.ragged:
        return False  # LLVM would vectorise across the runs, and gather each element.
    return bool(loops.tested_dims) and width <= tuning.WORD


def _ends_in_few_channels(layout: Layout) -> bool:
    """Whether XLA's own innermost loop is unrolled, within a longer run."""
    last = innermost_factor(layout)
    return last.size <= tuning.LONGEST_UNROLLED and last.dim not in layout.padded_dims


def _steps_in_scraps(layout: Layout, loops: Loops, width: int) -> bool:
    """Whether rows would move parts of vectors, where XLA's own loop moves whole ones."""
    if width >= tuning.WORD or layout.shape[-1] < tuning.SHORTEST_RAGGED_ROW:
        return False
    tile, step = width * layout.tile(len(layout.shape) - 1), width * loops.last.size
    return (tile == LANE or tile % (2 * LANE) == 0) and step < tile and step % (2 * LANE) > 0
