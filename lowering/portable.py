"""Which of the portable forms is fastest."""

from __future__ import annotations

import math
from typing import Any

import jax

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering import exact_loops, ragged_loops, tuning
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.forms import Form, Site
from jaxpack.lowering.gpu.words import gains_by_words
from jaxpack.lowering.loop_shapes import Loops, innermost_factor
from jaxpack.lowering.stablehlo import transposition


def portable_form(layout: Layout, dtype: Any, packs: bool, site: Site) -> Form:
    if layout.is_pad_like:
        return Form.UPDATE_SLICE if layout.pads else Form.RESHAPE
    # Merging could put a sharded dimension behind another, or hide a cancellation.
    if site.is_partitioned or site.neighbours.can_fuse or not layout.is_static:
        return Form.TRANSPOSE
    if site.platforms == ("cuda",):
        # Merging can keep XLA from its best emitter there, and seldom helps.
        in_words = not site.is_export and gains_by_words(layout, dtype)
        return Form.GPU_WORDS if in_words else Form.TRANSPOSE
    is_large = math.prod(layout.packed_shape) * dtype.itemsize >= tuning.SMALLEST_SHAPED_LOOP
    can_shape = site.platforms == ("cpu",) and _compat.has_unfused_jit()
    if can_shape and is_large and jax.dtypes.itemsize_bits(dtype) >= 8:
        shaped = _shaped_loop(layout, dtype, packs, site.cpu)
        if shaped:
            return shaped
    # Merging pays where it lengthens the run; elsewhere it is as often a loss.
    return Form.MERGED_TRANSPOSE if _merging_lengthens_run(layout) else Form.TRANSPOSE


def _merging_lengthens_run(layout: Layout) -> bool:
    shape, permutation = transposition(layout, packs=True)
    last = innermost_factor(layout)
    return permutation[-1] == len(shape) - 1 and shape[-1] > last.size


def _shaped_loop(layout: Layout, dtype: Any, packs: bool, cpu: Cpu) -> Form | None:
    """The form of `cpu_loops` that beats XLA's own loop, if one does."""
    loops = Loops.of(layout, packs)
    if len(loops.axes) < 2 or dtype.kind in "bc":
        return None if layout.pads else Form.ISOLATED
    if loops.is_run and _sweeps_too_many_pages(loops, dtype.itemsize, packs and layout.pads, cpu):
        return None
    rules = ragged_loops if layout.pads else exact_loops
    return rules.fastest(layout, loops, dtype, packs, cpu)


def _sweeps_too_many_pages(loops: Loops, width: int, pads: bool, cpu: Cpu) -> bool:
    """Whether each short run would miss the TLB. XLA's own tiles take several from a page."""
    if pads and not cpu.has_avx512:
        return False  # XLA's own loop then has no tiles, and without masks it is the slower one.
    along, run = loops.axes[-2:]
    if not cpu.has_fast_masks and loops.vectorises_last:
        # There, the misses cost less than tiles that come back to each run several times.
        few_tiles = 2 if width > tuning.WORD else 1
        if width == 1 or run.size > few_tiles * tuning.TILE_SIDE:
            return False
    pages = along.size * min(1, along.stride * width / tuning.PAGE)
    most = tuning.MOST_PAGES if width > 1 else tuning.MOST_PAGES_OF_BYTES
    return run.size <= tuning.LONGEST_UNROLLED and pages > most
