"""Strategy names, the default, and the rule that turns a strategy into a form."""

from __future__ import annotations

import contextlib
import itertools
import math
import reprlib
from typing import Any, NamedTuple

import jax

from jaxpack._layout import Layout, format_shape
from jaxpack.lowering import native, plan, tuning
from jaxpack.lowering.cpu import ZEN_5
from jaxpack.lowering.cpu_loops import has_tiles
from jaxpack.lowering.forms import Form, Site
from jaxpack.lowering.fused_loops import fuses_badly
from jaxpack.lowering.gpu.choice import why_not_pallas
from jaxpack.lowering.loop_shapes import Loops, ends_in_long_exact_factor
from jaxpack.lowering.neighbours import Neighbours
from jaxpack.lowering.portable import portable_form

STRATEGIES = ("auto", "native", "portable", "transpose", "update_slice")

_default = jax.make_user_context(default_value="auto")


class Choice(NamedTuple):
    form: Form
    reason: str


def default_strategy(name: str) -> contextlib.AbstractContextManager[Any]:
    """Sets the strategy of calls that name none, in this thread.

    The setting is part of `jax.jit`'s cache key, so a jitted function is traced
    again under another default.

    Args:
      name: `"auto"`, `"native"`, `"portable"`, `"transpose"` or `"update_slice"`.

    Returns:
      A context manager.

    Examples:
      >>> with jaxpack.default_strategy("portable"):
      ...     jaxpack.pack(jnp.arange(4), 0, 2).tolist()
      [[0, 1], [2, 3]]
    """
    return _default(_checked_name(name))


def resolve_strategy(name: str | None) -> str:
    return _default.value if name is None else _checked_name(name)


def check_pad_like(layout: Layout) -> None:
    if not layout.is_pad_like:
        raise ValueError(
            "strategy 'update_slice' needs a pad-like op, one that keeps the elements "
            f"in order, but {format_shape(layout.shape)} packed to "
            f"{format_shape(layout.packed_shape)} reorders them. Use 'auto' or 'portable'."
        )


def choose(strategy: str, layout: Layout, dtype: Any, packs: bool, site: Site) -> Choice:
    """The form that `strategy` takes for this op, and why."""
    if strategy == "update_slice":
        check_pad_like(layout)
    if strategy in ("transpose", "update_slice"):
        return Choice(Form(strategy), "it was asked for")
    if strategy == "portable":
        return Choice(portable_form(layout, dtype, packs, site), "it was asked for")
    obstacle = _native_obstacle(layout, dtype, site)
    if strategy == "native":
        if obstacle:
            raise ValueError(
                f"strategy 'native' cannot be used: {obstacle}. Use 'auto' or 'portable'."
            )
        return Choice(Form.NATIVE, "it was asked for")
    if site.platforms == ("cuda",):
        if reason := why_not_pallas(layout, dtype, site):
            return Choice(portable_form(layout, dtype, packs, site), reason)
        return Choice(Form.PALLAS, "the Pallas kernel is faster than XLA's code here")
    if reason := obstacle or _why_xla_is_faster(layout, dtype, packs, site):
        return Choice(portable_form(layout, dtype, packs, site), reason)
    return Choice(Form.NATIVE, "the SIMD kernel is faster than XLA's code here")


def _native_obstacle(layout: Layout, dtype: Any, site: Site) -> str | None:
    if site.is_export:
        return "an exported function must run without jaxpack"
    if site.platforms != ("cpu",):
        return f"the kernel is for the CPU, and the platform is {' and '.join(site.platforms)}"
    if not layout.is_static:
        return f"the shape {format_shape(layout.packed_shape)} is symbolic"
    if site.is_partitioned and not site.knows_shards:
        return "it would gather a sharded array (jax.shard_map and explicit meshes avoid that)"
    if jax.dtypes.itemsize_bits(dtype) < 8:
        return f"{dtype} elements are smaller than a byte"
    return native.load_error()


def _why_xla_is_faster(layout: Layout, dtype: Any, packs: bool, site: Site) -> str | None:
    elements = math.prod(layout.packed_shape)
    if layout.is_reshape and not _copies_slowly(layout, dtype, packs, site):
        return "nothing moves"
    if site.neighbours is Neighbours.BROADCAST and len(layout.padded_dims) == 1:
        return None  # XLA would test for padding at every element of the broadcast.
    repays = site.cpu.amd_family >= ZEN_5 and _repays_a_quick_call(layout, dtype.itemsize, packs)
    if elements <= tuning.MOST_PORTABLE_ELEMENTS and not repays:
        return "the array is too small to repay a custom call"
    if site.neighbours.can_fuse and not fuses_badly(layout, dtype, packs, site):
        return "XLA can fuse it with a neighbouring op"
    is_cached = elements * dtype.itemsize <= tuning.MOST_CACHED_BYTES
    is_slow_word = repays and dtype.itemsize == tuning.WORD
    if is_cached and not is_slow_word and _keeps_up_in_cache(layout, dtype, packs, site):
        return "within the cache, XLA's loop is just as fast"
    if len(layout.padded_dims) > tuning.MOST_PADDED_DIMS:
        return "too many dimensions are ragged"
    cycles = plan.cycles_per_element(layout, dtype.itemsize, packs, site.cpu)
    if cycles >= _xla_cycles_per_element(layout, dtype.itemsize, packs):
        return "its runs are too short and scattered for SIMD"
    return None


def _xla_cycles_per_element(layout: Layout, width: int, packs: bool) -> float:
    cycles = tuning.XLA_SLICING_CYCLES if layout.pads and not packs else tuning.XLA_CYCLES
    touched = plan.bytes_touched(layout, width)
    if touched >= tuning.L3_CACHE:
        cycles *= tuning.XLA_UNCACHED_COST
    least = tuning.XLA_BYTE_CYCLES * width if touched > 2 * tuning.L2_CACHE else 0
    return max(least, cycles * math.ceil(width / tuning.WIDEST_XLA_MOVE))


def _copies_slowly(layout: Layout, dtype: Any, packs: bool, site: Site) -> bool:
    """Whether a reshape must copy, and the kernel would do that faster than XLA."""
    result = layout.packed_shape if packs else layout.shape
    is_large = math.prod(result) * dtype.itemsize > tuning.LARGEST_XLA_COPY
    # A new inner axis of size 1 keeps XLA from using memcpy.
    is_loop = 1 in itertools.dropwhile(lambda size: size == 1, result)
    return site.neighbours is Neighbours.NONE and (is_large or is_loop)


def _repays_a_quick_call(layout: Layout, width: int, packs: bool) -> bool:
    """Whether XLA's loop is so slow that a small array gains by a call as quick as Zen 5's."""
    is_tiny = math.prod(layout.packed_shape) <= tuning.MOST_PORTABLE_ON_ZEN_5
    if is_tiny or layout.is_pad_like or width > tuning.WORD:
        return False
    loops = Loops.of(layout, packs)
    has_short_runs = loops.is_run and loops.last.size <= tuning.SHORT_RUN
    return width < tuning.WORD or (not packs and (layout.pads or has_short_runs))


def _keeps_up_in_cache(layout: Layout, dtype: Any, packs: bool, site: Site) -> bool:
    """Whether XLA's loop is often as fast as a copy, so that the call would be a loss."""
    if layout.is_reshape:
        return False  # Only one that XLA copies slowly gets here.
    loops = Loops.of(layout, packs=True)
    if dtype.itemsize >= tuning.WORD:
        has_short_runs = loops.is_run and loops.last.size < tuning.LONG_ROW
        return not (packs and layout.pads and has_short_runs)
    if layout.is_pad_like:
        if packs and layout.pads and not site.cpu.has_avx512:
            return False  # Only AVX-512 has masked loads for elements this narrow.
        return bool((layout.packed_shape if packs else layout.shape)[-1] >= tuning.LONG_ROW)
    if loops.is_run and ends_in_long_exact_factor(layout):
        # An exact op would get XLA's small tiles. 8-bit floats have none, but are widened to pad.
        return layout.pads if has_tiles(dtype) else not layout.pads
    is_small = math.prod(layout.packed_shape) <= tuning.MOST_INTERLEAVED_ELEMENTS
    return is_small and layout.pads and loops.interleaves


def _checked_name(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"strategy must be one of {STRATEGIES}, got {reprlib.repr(name)}.")
    clean = "_".join(name.lower().replace("-", " ").split())
    if clean not in STRATEGIES:
        raise ValueError(f"unknown strategy {reprlib.repr(name)}. Use one of {STRATEGIES}.")
    return clean
