"""Checking a call's arrays against its steps, and binding the primitives."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpack import _compat, _primitives
from jaxpack._arguments import as_shape, errors_from, is_plain
from jaxpack._layout import Layout, extent, format_shape
from jaxpack._padding import as_padding_value
from jaxpack._steps import Step, levels, passes
from jaxpack.lowering.choice import check_pad_like, resolve_strategy

Steps = tuple[Step, ...]

# An eager call is fastest with its padding value compiled in. Values past this
# many are passed as an operand, so that a sweep over them compiles only once more.
_COMPILED_PADDING_VALUES = 4
_PYTHON_SCALARS = (type(None), bool, int, float)


def pack(steps: Steps, x: Any, padding_value: Any, strategy: str | None) -> jax.Array:
    if _is_eager(x, strategy) and type(padding_value) in _PYTHON_SCALARS:
        compiled = _compiled_packs(steps, strategy)
        key = repr(padding_value)  # Tells 0 from 0.0 and -0.0, and matches NaN.
        if key not in compiled and len(compiled) < _COMPILED_PADDING_VALUES:
            compiled[key] = _jitted("pack", lambda x: _pack(steps, x, padding_value, strategy))
        if key in compiled:
            return compiled[key](x)
    return _pack(steps, x, padding_value, strategy)


def unpack(steps: Steps, y: Any, shape: Any, strategy: str | None) -> jax.Array:
    if _is_eager(y, strategy) and is_plain(shape):
        return _compiled_unpack(steps, shape, strategy)(y)
    return _unpack(steps, y, shape, strategy)


def _pack(steps: Steps, x: Any, padding_value: Any, strategy: str | None) -> jax.Array:
    with errors_from("pack"):
        x = _as_array("x", x)
        layouts = passes(steps, x.shape)
        strategy = _checked_strategy(strategy, layouts)
        if padding_value is not None:
            padding_value = as_padding_value(padding_value, x.dtype)
        if any(layout.pads for layout in layouts):
            _check_padding(steps, x, padding_value)
    for layout in layouts:
        x = _primitives.pack(x, padding_value, layout=layout, strategy=strategy)
    return x


def _unpack(steps: Steps, y: Any, shape: Any, strategy: str | None) -> jax.Array:
    with errors_from("unpack"):
        y, shape = _as_array("y", y), as_shape(shape)
        layouts = passes(steps, shape)
        strategy = _checked_strategy(strategy, layouts)
        if layouts[-1].packed_shape != y.shape:
            raise ValueError(
                f"shape {shape} packs to {layouts[-1].packed_shape}, but y has shape {y.shape}. "
                "Pass the shape and the layout that y was packed with."
            )
    for layout in reversed(layouts):
        y = _primitives.unpack(y, layout=layout, strategy=strategy)
    return y


def _as_array(name: str, value: Any) -> jax.Array:
    if isinstance(value, jax.Array):
        return value
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} must be an array of numbers, got {reprlib.repr(value)}: {error}"
        ) from None


def _checked_strategy(strategy: str | None, layouts: tuple[Layout, ...]) -> str:
    strategy = resolve_strategy(strategy)
    if strategy == "update_slice":
        for layout in layouts:
            check_pad_like(layout)
    return strategy


def _check_padding(steps: Steps, x: jax.Array, value: Any) -> None:
    if value is None:
        level, layout = next(
            (i, each) for i, each in enumerate(levels(steps, x.shape)) if each.pads
        )
        dim = layout.padded_dims[0]
        stated = Layout(layout.shape, steps[level].axes(len(layout.shape))).splits[dim]
        known = [factor for factor in stated if factor.size is not None]
        tile = extent(known) if len(known) < len(stated) else layout.tile(dim)
        of = f" of the intermediate {format_shape(layout.shape)} array" if level else ""
        verb = "does not divide" if layout.is_static else "may not divide"
        raise ValueError(
            f"axis {dim}{of} has size {layout.shape[dim]}, which tile {tile} {verb}. "
            f"Pass padding_value= to pad it to {layout.padded_shape[dim]}."
        )
    aval = jax.typeof(x)
    unreduced = aval.sharding.spec.unreduced | aval.manual_axis_type.unreduced
    if unreduced and not (isinstance(value, np.ndarray) and value == 0):
        raise ValueError(
            f"x is unreduced over {set(unreduced)}, so padding_value {value} would be summed "
            "too. Pad with the constant 0, or reduce x first with jax.sharding.reshard."
        )


def _is_eager(array: Any, strategy: Any) -> bool:
    return (
        not isinstance(array, jax.core.Tracer)
        and isinstance(array, jax.Array)
        and (strategy is None or type(strategy) is str)
    )


@functools.lru_cache(maxsize=1024)
def _compiled_packs(steps: Steps, strategy: str | None) -> dict[str, Callable[[Any], jax.Array]]:
    return {}


@functools.lru_cache(maxsize=1024)
def _compiled_unpack(steps: Steps, shape: Any, strategy: str | None) -> Callable[[Any], jax.Array]:
    return _jitted("unpack", lambda y: _unpack(steps, y, shape, strategy))


def _jitted(name: str, function: Callable[[Any], jax.Array]) -> Callable[[Any], jax.Array]:
    function.__name__ = name
    return _compat.inlined_jit(function)
