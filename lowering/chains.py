"""The chains of elementwise ops before and after a layout change, and how XLA loops over them."""

from __future__ import annotations

import itertools
from typing import Any

from jaxpack._layout import Layout
from jaxpack._op_kinds import ELEMENTWISE, LAYOUT_CHANGES, MOVES
from jaxpack.lowering import tuning
from jaxpack.lowering.cpu_loops import has_tiles
from jaxpack.lowering.dataflow import CONSTANT, Place, Use, producer, uses
from jaxpack.lowering.loop_shapes import Loops


def chain_from(users: list[Use]) -> list[Use]:
    """`users`, and what follows the elementwise ones, until there are too many to look at."""
    chain = list(users)
    for use in itertools.islice(chain, tuning.LONGEST_CHAIN):
        if use.eqn.primitive.name in ELEMENTWISE:
            chain += uses(use.eqn.outvars[0], use.place)
    return chain


def is_better_fused(eqn: Any, chain: list[Use]) -> bool:
    """Whether the chain after a layout change broadcasts nothing, and so gets register tiles.

    Those take in an exact change at little cost, and on their own are slow for short rows. Where
    ragged pairs rule them out, XLA's plain loop is still faster than tiles over an odd row.
    """
    layout = eqn.params["layout"]
    ops = (use.eqn for use in chain if use.eqn.primitive.name in ELEMENTWISE)
    if not layout.is_static or any(map(_broadcasts, ops)):
        return False
    has_short_rows = any(size <= tuning.LONGEST_UNROLLED for size in layout.shape[-1:])
    return has_short_rows or fits_tiles(eqn) or _ends_in_ragged_pair(layout)


def _ends_in_ragged_pair(layout: Layout) -> bool:
    last = len(layout.shape) - 1
    return last in layout.padded_dims and layout.tile(last) == 2 and Loops.of(layout, True).is_run


def fits_tiles(eqn: Any) -> bool:
    """Whether XLA's register tiles can take in a layout change. They neither pad nor divide."""
    layout = eqn.params["layout"]
    if not layout.is_static or layout.pads or not has_tiles(eqn.outvars[0].aval.dtype):
        return False
    cuts = (layout.tile(dim) for dim, size in enumerate(layout.shape) if layout.tile(dim) < size)
    return all(tile.bit_count() == 1 for tile in cuts)


def can_run_apart(last: Any, place: Place) -> bool:
    """Whether `last` ends a chain of elementwise ops that would be one plain loop of their own.

    Without a broadcast they would get register tiles, which are slow for odd shapes.
    """
    chain, broadcasts = [(last, place)], False
    for eqn, inside in itertools.islice(chain, tuning.LONGEST_CHAIN):
        name = None if eqn is None or eqn is CONSTANT else eqn.primitive.name
        if name in ELEMENTWISE:
            broadcasts |= _broadcasts(eqn)
            chain += (producer(each, inside) for each in eqn.invars if each.aval.ndim)
        elif name in LAYOUT_CHANGES or name in MOVES - {"broadcast_in_dim"}:
            return False
    return broadcasts and len(chain) <= tuning.LONGEST_CHAIN


def _broadcasts(elementwise: Any) -> bool:
    shape = elementwise.outvars[0].aval.shape
    return any(operand.aval.shape != shape for operand in elementwise.invars)
