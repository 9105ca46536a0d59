"""What surrounds the op being lowered. A custom call would cut it off from that."""

from __future__ import annotations

import collections
import enum
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from jax.extend.core import JaxprEqn, Var, jaxprs_in_params

from jaxpack import _compat
from jaxpack._algebra import same_bytes
from jaxpack._op_kinds import CALLS, ELEMENTWISE, REDUCTIONS, RESHAPES

_FUSIBLE = (
    ELEMENTWISE
    | {"broadcast_in_dim", "concatenate", "iota", "pad", "rev", "slice", "transpose"}
    | {"dynamic_slice", "gather"}
)
_TRANSPARENT = RESHAPES | {"copy", "name", "pvary", "stop_gradient"}


class Neighbours(enum.Enum):
    NONE = enum.auto()
    FUSIBLE = enum.auto()  # XLA would run the op inside a neighbour's loop.
    INVERSE = enum.auto()  # XLA would cancel the op against a neighbour.


class _Links(NamedTuple):
    producer: dict[Var, JaxprEqn]
    users: dict[Var, list[JaxprEqn]]


_Stack = Sequence[tuple[Any, JaxprEqn]]
_links_cache: weakref.WeakKeyDictionary[Any, _Links] = weakref.WeakKeyDictionary()


def find_neighbours() -> Neighbours:
    stack = _compat.equations_being_lowered()
    if not stack or "layout" not in stack[0][1].params:
        return Neighbours.NONE
    (jaxpr, eqn), callers = stack[0], stack[1:]
    producers = list(_producers(eqn.invars[0], jaxpr, callers))
    users = list(_users(eqn.outvars[0], jaxpr, callers))
    if any(_cancels(eqn, other) for other in producers + users):
        return Neighbours.INVERSE
    if any(other.primitive.name in _FUSIBLE for other in producers):
        return Neighbours.FUSIBLE
    fusing = _FUSIBLE | REDUCTIONS | {"dynamic_update_slice"}
    if any(other.primitive.name in fusing for other in users):
        return Neighbours.FUSIBLE
    return Neighbours.NONE


def _cancels(eqn: JaxprEqn, other: JaxprEqn) -> bool:
    names = {eqn.primitive.name, other.primitive.name}
    return names == {"pack", "unpack"} and same_bytes(eqn.params["layout"], other.params["layout"])


def _producers(value: Any, jaxpr: Any, callers: _Stack) -> Iterator[JaxprEqn]:
    """The equation that computes `value`, seen through calls and reshapes."""
    while isinstance(value, Var):
        eqn = _links(jaxpr).producer.get(value)
        if eqn is None:
            if not callers or value not in jaxpr.invars or callers[0][1].primitive.name not in CALLS:
                return
            position = jaxpr.invars.index(value)
            (jaxpr, call), callers = callers[0], callers[1:]
            value = call.invars[position]
        elif eqn.primitive.name in CALLS:
            callers = [(jaxpr, eqn), *callers]
            jaxpr = next(jaxprs_in_params(eqn.params))
            value = jaxpr.outvars[eqn.outvars.index(value)]
        elif eqn.primitive.name in _TRANSPARENT:
            value = eqn.invars[0]
        else:
            yield eqn
            return


def _users(value: Var, jaxpr: Any, callers: _Stack) -> Iterator[JaxprEqn]:
    """The equations that read `value`, seen through calls and reshapes."""
    pending = [(value, jaxpr, callers)]
    while pending:
        value, jaxpr, callers = pending.pop()
        for eqn in _links(jaxpr).users[value]:
            if eqn.primitive.name in CALLS:
                body = next(jaxprs_in_params(eqn.params))
                pending.append((body.invars[eqn.invars.index(value)], body, [(jaxpr, eqn), *callers]))
            elif eqn.primitive.name in _TRANSPARENT:
                pending.append((eqn.outvars[0], jaxpr, callers))
            else:
                yield eqn
        if callers and callers[0][1].primitive.name in CALLS and value in jaxpr.outvars:
            outer, call = callers[0]
            pending.append((call.outvars[jaxpr.outvars.index(value)], outer, callers[1:]))


def _links(jaxpr: Any) -> _Links:
    if jaxpr not in _links_cache:
        links = _Links({}, collections.defaultdict(list))
        for eqn in jaxpr.eqns:
            links.producer.update(dict.fromkeys(eqn.outvars, eqn))
            for value in {value for value in eqn.invars if isinstance(value, Var)}:
                links.users[value].append(eqn)
        _links_cache[jaxpr] = links
    return _links_cache[jaxpr]
