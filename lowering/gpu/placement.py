"""Whether the op being lowered for a GPU is sure to run there, as a kernel of its own."""

from __future__ import annotations

import weakref
from typing import Any

import jax
from jax.extend.core import jaxprs_in_params

from jaxpack import _compat

_PLACING_CALLS = frozenset({"compute_on", "fused_call"})

_known: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()


def may_be_placed_elsewhere() -> bool:
    """It asks of the whole program, as JAX lowers a function once for all its callers."""
    stack = _compat.equations_being_lowered()
    if not stack:
        return False
    is_on_host = stack[0][1].invars[0].aval.memory_space == jax.memory.Space.Host  # type: ignore[attr-defined]
    return is_on_host or _has_placing_call(stack[-1][0])


def _has_placing_call(jaxpr: Any) -> bool:
    if jaxpr not in _known:
        _known[jaxpr] = any(
            eqn.primitive.name in _PLACING_CALLS
            or any(map(_has_placing_call, jaxprs_in_params(eqn.params)))
            for eqn in jaxpr.eqns
        )
    return _known[jaxpr]
