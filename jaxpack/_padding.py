"""Checking a padding value against the dtype that it pads."""

from __future__ import annotations

import cmath
import reprlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def as_padding_value(value: Any, dtype: Any) -> Any:
    """`value` as a scalar of `dtype`. A concrete value stays concrete."""
    shape = (len(value),) if isinstance(value, list | tuple) else getattr(value, "shape", ())
    if shape:
        raise ValueError(
            f"padding_value must be a scalar, got shape {shape}. "
            "Pass one value; use jax.vmap for one value per batch entry."
        )
    if isinstance(value, jax.Array) and value.dtype == dtype:
        return value
    if is_key(dtype) or (isinstance(value, jax.Array) and is_key(value.dtype)):
        raise TypeError(
            f"padding_value {reprlib.repr(value)} does not match dtype {dtype}. Pad "
            "PRNG keys with a key of the same kind, and numbers with a number."
        )
    if isinstance(value, jax.core.Tracer):
        return lax.convert_element_type(value, dtype)
    if isinstance(value, np.ndarray | np.generic) and value.dtype == dtype:
        return np.asarray(value)
    number = value.item() if isinstance(value, jax.Array | np.ndarray | np.generic) else value
    if not isinstance(number, int | float | complex):
        raise TypeError(
            f"padding_value must be a number, got {reprlib.repr(value)} of type "
            f"{type(value).__name__}. Pass a Python, NumPy or JAX scalar."
        )
    if not _fits(number, dtype):
        raise ValueError(
            f"padding_value {reprlib.repr(number)} does not fit {dtype}, which holds "
            f"{_range(dtype)}. Pass such a value, or cast the array first."
        )
    if jnp.issubdtype(dtype, jnp.complexfloating):
        return np.asarray(number, dtype)
    exact = not jnp.issubdtype(dtype, jnp.floating)
    return np.asarray(int(number.real) if exact else float(number.real), dtype)


def is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _fits(number: complex, dtype: Any) -> bool:
    if jnp.issubdtype(dtype, jnp.complexfloating):
        part = jnp.finfo(dtype).dtype
        return _fits(number.real, part) and _fits(number.imag, part)
    if number.imag:
        return False
    real = number.real
    if not jnp.issubdtype(dtype, jnp.floating):
        low, high = _integer_range(dtype)
        return low <= real <= high and real == int(real)
    if isinstance(real, int) and real.bit_length() > 1023:
        return False
    with np.errstate(all="ignore"):
        cast = float(np.asarray(float(real)).astype(dtype))
    if not cmath.isfinite(real):
        return repr(cast) == repr(real)
    # Types without an infinity saturate, which is more than rounding.
    info = jnp.finfo(dtype)
    return cmath.isfinite(cast) and abs(real) <= float(info.max) * (1 + float(info.eps) / 2)


def _integer_range(dtype: Any) -> tuple[int, int]:
    if dtype == np.bool_:
        return 0, 1
    return int(jnp.iinfo(dtype).min), int(jnp.iinfo(dtype).max)


def _range(dtype: Any) -> str:
    if jnp.issubdtype(dtype, jnp.inexact):
        return f"values from {jnp.finfo(dtype).min} to {jnp.finfo(dtype).max}"
    return "whole numbers from {} to {}".format(*_integer_range(dtype))
