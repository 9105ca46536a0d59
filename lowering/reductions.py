"""Reductions that gain nothing from fusing with an unpack.

XLA's CPU code calls a library for a float sum, max or min. That reads a transpose in
place, but not a slice, so the result of a ragged unpack is stored in any case.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp

from jaxpack._layout import Layout
from jaxpack.lowering import tuning
from jaxpack.lowering.dataflow import Use, uses
from jaxpack.lowering.loop_shapes import moves_long_rows

_IN_LIBRARY = frozenset({"reduce_sum", "reduce_max", "reduce_min"})


def is_stored_anyway(change: Any, users: Sequence[Use]) -> bool:
    layout, result = change.params["layout"], change.outvars[0].aval
    if change.primitive.name != "unpack" or not (layout.is_static and layout.pads):
        return False
    is_large = result.size * result.dtype.itemsize > tuning.MOST_FUSED_BYTES
    is_slow = is_large and _parts_a_dimension(layout) and not moves_long_rows(layout)
    return is_slow and any(map(_reduces_in_library, users))


def _parts_a_dimension(layout: Layout) -> bool:
    """Otherwise it is a plain transpose, which XLA can cancel against a later one."""
    dims = [dim for dim, _ in itertools.groupby(f.dim for f in layout.factors if f.size > 1)]
    return len(dims) > len(set(dims))


def _reduces_in_library(use: Use) -> bool:
    name, dtype = use.eqn.primitive.name, use.value.aval.dtype
    if not jnp.issubdtype(dtype, jnp.floating) or dtype.itemsize == 1:
        return False
    if name == "convert_element_type" and dtype.itemsize == 2:  # `jnp.sum` widens these first.
        later = uses(use.eqn.outvars[0], use.place)
        return any(each.eqn.primitive.name == "reduce_sum" for each in later)
    return name in _IN_LIBRARY
