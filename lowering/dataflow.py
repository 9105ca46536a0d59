"""Following a jaxpr's values to their producers and users, through calls and reshapes."""

from __future__ import annotations

import collections
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from jax.extend.core import Var, jaxprs_in_params

from jaxpack._op_kinds import CALLS, RESHAPES

CONSTANT = object()
_TRANSPARENT = RESHAPES | {"copy", "name", "pvary", "stop_gradient"}


class Place(NamedTuple):
    """A jaxpr, and the equations that it is inside of, each with its own jaxpr."""

    jaxpr: Any
    callers: tuple[tuple[Any, Any], ...]

    def inside(self, call: Any) -> Place:
        return Place(next(jaxprs_in_params(call.params)), ((self.jaxpr, call), *self.callers))

    def outside(self) -> tuple[Place, Any] | None:
        """The caller's place and equation, if that is a plain call."""
        if not self.callers or self.callers[0][1].primitive.name not in CALLS:
            return None
        (jaxpr, call), *rest = self.callers
        is_whole = len(call.invars) == len(self.jaxpr.invars) and len(call.outvars) == len(
            self.jaxpr.outvars
        )
        return (Place(jaxpr, tuple(rest)), call) if is_whole else None


class Use(NamedTuple):
    eqn: Any
    value: Any
    place: Place


def producer(value: Any, place: Place) -> tuple[Any, Place]:
    """The equation that computes `value`, `CONSTANT`, or None for an input, and where that is."""
    while isinstance(value, Var):
        eqn = _links(place.jaxpr).producer.get(value)
        if eqn is None:
            if value in place.jaxpr.constvars:
                break
            if not (caller := place.outside()):
                return None, place
            value, place = caller[1].invars[place.jaxpr.invars.index(value)], caller[0]
        elif eqn.primitive.name in CALLS:
            place = place.inside(eqn)
            value = place.jaxpr.outvars[eqn.outvars.index(value)]
        elif _is_transparent(eqn):
            value = eqn.invars[0]
        else:
            return eqn, place
    return CONSTANT, place


def uses(value: Any, place: Place) -> Iterator[Use]:
    pending = [(value, place)]
    while pending:
        value, place = pending.pop()
        for eqn in _links(place.jaxpr).users[value]:
            if eqn.primitive.name in CALLS:
                body = place.inside(eqn)
                pending.append((body.jaxpr.invars[eqn.invars.index(value)], body))
            elif _is_transparent(eqn):
                pending.append((eqn.outvars[0], place))
            else:
                yield Use(eqn, value, place)
        if (caller := place.outside()) and value in place.jaxpr.outvars:
            pending.append((caller[1].outvars[place.jaxpr.outvars.index(value)], caller[0]))


def _is_transparent(eqn: Any) -> bool:
    if eqn.primitive.name == "broadcast_in_dim":
        return bool(eqn.invars[0].aval.size == eqn.outvars[0].aval.size)
    return eqn.primitive.name in _TRANSPARENT


class _Links(NamedTuple):
    producer: dict[Var, Any]
    users: dict[Var, list[Any]]


_known_links: weakref.WeakKeyDictionary[Any, _Links] = weakref.WeakKeyDictionary()


def _links(jaxpr: Any) -> _Links:
    if jaxpr not in _known_links:
        links = _Links({}, collections.defaultdict(list))
        for eqn in jaxpr.eqns:
            links.producer.update(dict.fromkeys(eqn.outvars, eqn))
            for value in {value for value in eqn.invars if isinstance(value, Var)}:
                links.users[value].append(eqn)
        _known_links[jaxpr] = links
    return _known_links[jaxpr]
