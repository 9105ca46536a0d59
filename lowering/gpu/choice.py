"""When `"auto"` takes the Pallas kernel."""

from __future__ import annotations

import math
from typing import Any

from jax.extend.backend import get_default_device

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering.forms import Site
from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.placement import may_be_placed_elsewhere
from jaxpack.lowering.gpu.sections import has_good_section
from jaxpack.lowering.gpu.units import has_plain_bytes, in_units


def is_hopper() -> bool:
    """Pallas compiles for the default device. The kernel has run on no other generation."""
    return getattr(get_default_device(), "compute_capability", None) == "9.0"


def why_not_pallas(layout: Layout, dtype: Any, site: Site) -> str | None:
    if site.is_export or not layout.is_static:
        return "an exported function must run on any GPU"
    if not is_hopper():
        return "the Pallas kernel is for Hopper GPUs"
    if not _compat.has_mosaic_gpu():
        return "the Pallas kernel has not been tested with this JAX"
    if site.is_partitioned and not site.knows_shards:
        return "a kernel would gather a sharded array"
    if not has_plain_bytes(dtype):
        return f"XLA cannot view {dtype} as bytes"
    if layout.is_reshape:
        return "nothing moves"
    if layout.is_pad_like and dtype.itemsize == tuning.WORD:
        return "XLA pads and trims such elements as fast"
    if math.prod(layout.packed_shape) * dtype.itemsize < tuning.FEWEST_BYTES:
        return "the array is too small to repay a kernel of its own"
    if site.neighbours.can_fuse:
        return "XLA can fuse it with a neighbour, or choose a layout that makes it free"
    if not has_good_section(*in_units(layout, dtype.itemsize, tuning.WIDEST_ACCESS)):
        return "its tiles cannot be cut into sections that suit the Pallas kernel"
    if may_be_placed_elsewhere():
        return "it may run on the host, or inside a fusion"
    return None
