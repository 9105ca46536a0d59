"""What surrounds the op being lowered. A custom call would cut it off from that."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np
from jax.interpreters import mlir

from jaxpack import _compat
from jaxpack._algebra import same_bytes
from jaxpack._op_kinds import (
    CALLS,
    CONTROL_FLOW,
    CUSTOM_CALLS,
    ELEMENTWISE,
    LAYOUT_CHANGES,
    MOVES,
    REDUCTIONS,
)
from jaxpack.lowering import casts, reductions, tuning
from jaxpack.lowering.chains import can_run_apart, chain_from, fits_tiles, is_better_fused
from jaxpack.lowering.dataflow import CONSTANT, Place, Use, producer, uses
from jaxpack.lowering.stablehlo import merged_transposition

_FUSED_PRODUCERS = ELEMENTWISE | MOVES | {"iota"}
_FUSED_USERS = MOVES | REDUCTIONS | {"conv_general_dilated", "dynamic_update_slice"}
_DONATION_MARKS = ("jax.buffer_donor", "tf.aliasing_output")


class Neighbours(enum.Enum):
    NONE = enum.auto()  # The op turns an argument of the program into a result in new memory.
    UNFUSIBLE = enum.auto()  # They need their operands and results in memory anyway.
    BROADCAST = enum.auto()  # Fused, the op would run again for each copy of its result.
    ELEMENTWISE_USERS = enum.auto()  # XLA would fuse the op into them, and that is all.
    WIDE_CAST_USERS = enum.auto()  # The same, and they all start with a cast to far wider elements.
    ELEMENTWISE_PRODUCERS = enum.auto()  # It would fuse them into the op, and that is all.
    WIDENING_USERS = enum.auto()  # They read float16 as float32, and the cast could take it in.
    FUSIBLE = enum.auto()  # XLA would fuse the op with a neighbour, cancel it, or fold it.

    @property
    def can_fuse(self) -> bool:
        return self not in (Neighbours.NONE, Neighbours.UNFUSIBLE)


def find_neighbours(module: mlir.ModuleContext, on_cpu: bool) -> Neighbours:
    stack = _compat.equations_being_lowered()
    if not stack or stack[0][1].primitive.name not in LAYOUT_CHANGES:
        return Neighbours.UNFUSIBLE
    jaxpr, eqn = stack[0]
    place, result = Place(jaxpr, tuple(stack[1:])), eqn.outvars[0]
    all_users = list(uses(result, place))
    before, where = producer(eqn.invars[0], place)
    is_folded = before is CONSTANT and _compat.embeds_constants()
    before = None if before is CONSTANT else before
    if not on_cpu:
        is_fixed = not is_folded and _has_fixed_ends(before, all_users, place)
        return Neighbours.UNFUSIBLE if is_fixed else Neighbours.FUSIBLE
    users = [
        use
        for use in all_users
        if not casts.is_better_after(use, eqn) or _fuses_further(chain_from([use]))
    ]
    if users and all(_repeats(use) for use in users):
        return Neighbours.BROADCAST
    if is_folded:
        return Neighbours.FUSIBLE
    is_fused = before and (before.primitive.name in _FUSED_PRODUCERS or _absorbs(before, eqn))
    if is_fused and not casts.is_better_before(before, eqn):
        is_last = not any(_fuses_with(use, eqn) for use in users)
        is_plain = is_last and can_run_apart(before, where)
        return Neighbours.ELEMENTWISE_PRODUCERS if is_plain else Neighbours.FUSIBLE
    if any(_absorbs(use.eqn, eqn) for use in users):
        return Neighbours.FUSIBLE
    is_widened = casts.is_widened(eqn, users)
    if reductions.is_stored_anyway(eqn, users):
        return Neighbours.WIDENING_USERS if is_widened else Neighbours.UNFUSIBLE
    if any(map(_takes_in, users)):
        return Neighbours.FUSIBLE
    elementwise = [use for use in users if use.eqn.primitive.name in ELEMENTWISE]
    if not elementwise:
        if is_widened:
            return Neighbours.WIDENING_USERS
        is_in_loop = any(call.primitive.name not in CALLS for _, call in place.callers)
        is_alone = not (before or all_users or is_in_loop or _has_donated_argument(module))
        return Neighbours.NONE if is_alone else Neighbours.UNFUSIBLE
    chain = chain_from(elementwise)
    if _fuses_further(chain) or is_better_fused(eqn, chain):
        return Neighbours.FUSIBLE
    all_widen = all(casts.is_wide_cast(use.eqn, eqn) for use in elementwise)
    return Neighbours.WIDE_CAST_USERS if all_widen else Neighbours.ELEMENTWISE_USERS


def _has_fixed_ends(before: Any, users: list[Use], place: Place) -> bool:
    """Whether an accelerator must keep the operand and the result in memory, in their layouts.

    XLA chooses the layout of every other array there, which can make a transpose free, and it
    fuses moves into matmuls.
    """
    is_in_body = any(call.primitive.name in CONTROL_FLOW for _, call in place.callers)
    if is_in_body and not (before and users):
        return False
    ends = [before] * bool(before) + [use.eqn for use in users]
    return all(end.primitive.name in CUSTOM_CALLS for end in ends)


def _has_donated_argument(module: mlir.ModuleContext) -> bool:
    """Whether XLA may give a result the memory of an argument."""
    functions = module.symbol_table
    if "main" not in functions or "arg_attrs" not in functions["main"].attributes:
        return False
    arguments: Any = functions["main"].attributes["arg_attrs"]
    return any(mark in argument for argument in arguments for mark in _DONATION_MARKS)


def _absorbs(other: Any, eqn: Any) -> bool:
    """Whether XLA would cancel `eqn` against `other`, or fold it into a matmul."""
    layout, name = eqn.params["layout"], other.primitive.name
    if name == "dot_general":
        # On a CPU, a matmul of float16 is one of float32 between two casts.
        casts_in_tiles = eqn.outvars[0].aval.dtype == np.float16 and fits_tiles(eqn)
        return casts_in_tiles or len(merged_transposition(layout)[0]) == 2
    is_opposite = name in LAYOUT_CHANGES and name != eqn.primitive.name
    return is_opposite and same_bytes(layout, other.params["layout"])


def _takes_in(use: Use) -> bool:
    """Whether the user would do the op's work inside a loop or a transpose of its own."""
    if use.eqn.primitive.name != "dot_general":
        return use.eqn.primitive.name in _FUSED_USERS
    side = use.eqn.invars.index(use.value)
    contracted, batch = (list(dims[side]) for dims in use.eqn.params["dimension_numbers"])
    free = [dim for dim in range(use.value.aval.ndim) if dim not in batch + contracted]
    orders = [batch + free + contracted, batch + contracted + free]
    is_matrix = len(free) <= 1 and len(contracted) <= 1
    return list(range(use.value.aval.ndim)) not in (orders if is_matrix else [orders[side]])


def _fuses_with(use: Use, eqn: Any) -> bool:
    return use.eqn.primitive.name in ELEMENTWISE or _absorbs(use.eqn, eqn) or _takes_in(use)


def _fuses_further(chain: list[Use]) -> bool:
    """Whether a chain of elementwise ops leads on to another fusible op."""
    leads_on = (use.eqn.primitive.name in LAYOUT_CHANGES or _takes_in(use) for use in chain)
    return len(chain) > tuning.LONGEST_CHAIN or any(leads_on)


def _repeats(use: Use) -> bool:
    size, name = use.value.aval.size, use.eqn.primitive.name
    if name != "broadcast_in_dim" and name not in ELEMENTWISE:
        return False
    grown = use.eqn.outvars[0].aval.size
    return (
        isinstance(grown, int)
        and isinstance(size, int)
        and grown >= max(tuning.MANY_COPIES * size, tuning.MOST_PORTABLE_ELEMENTS + 1)
    )
