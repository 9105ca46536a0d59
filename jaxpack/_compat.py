"""What differs between JAX versions, or rests on behaviour that JAX does not promise.

Each function has a test that fails if its assumption stops holding.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from collections.abc import Callable
from typing import Any

import jax
import jaxlib
from jax.extend.core import JaxprEqn, primitives

_NEWEST_TESTED = "0.12.2"


def jaxlib_is_at_least(version: str) -> bool:
    return _release(jaxlib.__version__) >= _release(version)


def is_tested_jaxlib() -> bool:
    return _release(jaxlib.__version__) <= _release(_NEWEST_TESTED)


def equations_being_lowered() -> list[tuple[Any, JaxprEqn]]:
    """The equation being lowered and the calls around it, each with its jaxpr.

    JAX tells a lowering rule nothing about the users of its result, so this reads
    them from the frames of JAX's lowering loop. Only speed depends on it: if the
    loop changes, the list is empty and each op is lowered as if it stood alone.
    """
    found = []
    frame = inspect.currentframe()
    while frame:
        if frame.f_code.co_name == "jaxpr_subcomp":
            jaxpr, eqn = frame.f_locals.get("jaxpr"), frame.f_locals.get("eqn")
            if not isinstance(eqn, JaxprEqn) or not hasattr(jaxpr, "eqns"):
                return []
            found.append((jaxpr, eqn))
        frame = frame.f_back
    return found


def is_tracing_pallas_kernel() -> bool:
    """Whether a Pallas kernel is being traced. Its compilers take no new primitives."""
    pallas = sys.modules.get("jax.experimental.pallas")
    if pallas is None:
        return False
    try:
        pallas.num_programs(sys.maxsize)
    except (AssertionError, AttributeError):
        return False  # There is no grid.
    except (IndexError, ValueError):
        pass  # There is a grid, which has no such axis.
    return True


def has_mosaic_gpu() -> bool:
    """Before 0.11.2 it needs absl, and its interface is experimental, so newer ones must wait."""
    return jaxlib_is_at_least("0.11.2") and is_tested_jaxlib()


def views_gpu_words() -> bool:
    """Whether XLA's GPU compiler is known to cast elements to wider words without a copy."""
    return jaxlib_is_at_least("0.11.2")


def read_only(ref_type: Any) -> Any:
    """For Pallas's `RefType`. Newer JAX refuses an operand that inline code might write."""
    return dataclasses.replace(ref_type, write=False) if hasattr(ref_type, "write") else ref_type


def with_weak_type(x: Any, weak_type: bool) -> jax.Array:
    if jax.typeof(x).weak_type == weak_type:
        return x
    return primitives.convert_element_type_p.bind(
        x, new_dtype=x.dtype, weak_type=weak_type, sharding=None
    )


def support_unreduced(primitive: Any) -> None:
    """Newer JAX stores an unreduced array as its partial sums, stacked on new leading axes."""

    def on_partial_sums(x: Any, *padding: Any, layout: Any, **params: Any) -> Any:
        aval: Any = jax.typeof(x)
        result, _ = primitive.abstract_eval(
            aval, *map(jax.typeof, padding), layout=layout, **params
        )
        (stacked,) = aval.lower_val(x)
        for size in reversed(stacked.shape[: stacked.ndim - x.ndim]):
            layout = layout.insert_dim(size, 0, 0)
        return result.raise_val(primitive.bind(stacked, *padding, layout=layout, **params))

    primitive.is_high = lambda x, *_, **__: getattr(x, "is_high", False)
    primitive.to_lojax = on_partial_sums


def keeps_nans(dtype: Any, only_transposes: bool) -> bool:
    """Whether XLA's CPU code moves the NaNs of this narrow float without rewriting them.

    It widens 8-bit floats for any op but a reshape or a transpose.
    """
    return (dtype.itemsize == 2 or only_transposes) and jaxlib_is_at_least("0.12.2")


def nan_guard(dtype: Any) -> Callable[[Any], Any]:
    """Its own inverse, for the bits of floats of `dtype` on their way through a pad.

    Older XLA sees through a plain bitcast of bfloat16 there, and rewrites the NaNs.
    """
    if dtype != jax.dtypes.bfloat16 or jaxlib_is_at_least("0.12.2"):
        return lambda bits: bits
    return lambda bits: (bits << 8) | (bits >> 8)


def inlined_jit(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """A `jit` that leaves no equation of its own in an outer trace."""
    policies: Any = getattr(jax, "Inline", None)
    return jax.jit(function, inline=policies.JAX_EARLY if policies else True, **options)


def embeds_constants() -> bool:
    """Whether XLA sees closed-over arrays as constants. Newer JAX passes them as arguments."""
    return not getattr(jax.config, "jax_use_simplified_jaxpr_constants", True)


def has_unfused_jit() -> bool:
    """Whether XLA's CPU compiler keeps an `unfused_jit` apart, at no cost of a copy."""
    return jaxlib_is_at_least("0.12.2")


def reduces_leading_axis_quickly() -> bool:
    """Older XLA can take many times longer for that axis alone than with the last one too."""
    return jaxlib_is_at_least("0.12.2")


def unfused_jit(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `jit` that XLA compiles on its own, and inlines only afterwards."""
    return jax.jit(function, inline=jax.Inline.XLA_LATE)


def is_plain_jit(eqn: JaxprEqn) -> bool:
    """Whether `eqn` is a nested `jit` that asks for nothing but its body."""
    if eqn.primitive.name != "jit":
        return False
    params = eqn.params
    shardings = (*params["in_shardings"], *params["out_shardings"])
    return (
        all(type(sharding).__name__ == "UnspecifiedValue" for sharding in shardings)
        and not any((*params["in_layouts"], *params["out_layouts"]))
        and not params["compiler_options_kvs"]
        and getattr(params["inline"], "name", "") != "XLA_LATE"
    )


def scan_constant_count(params: dict[str, Any]) -> int:
    if "num_consts" in params:
        return int(params["num_consts"])
    return len(params["ft_in"].unpack()[0])


def _release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
