"""Reading users' integers and shapes, the limits, and naming the caller in errors."""

from __future__ import annotations

import contextlib
import itertools
import math
import operator
import reprlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

from jaxpack._layout import Shape, Size, format_shape

MAX_RANK = 64  # NumPy's own limit.
MAX_ELEMENTS = 2**48  # Keeps every byte offset far inside 64 bits.

_PLAIN = frozenset({int, type(None)})


@contextlib.contextmanager
def errors_from(caller: str) -> Iterator[None]:
    """Starts the message of an argument error with the function that was called."""
    try:
        yield
    except (TypeError, ValueError) as error:
        if type(error) in (TypeError, ValueError):
            error.args = (f"{caller}: {error}",)
        raise


def is_plain(value: Any) -> bool:
    """Whether `value` is safe as a cache key, where 8.0 and True would pass for 8 and 1."""
    kind = type(value)
    return kind in _PLAIN or (kind is tuple and _PLAIN.issuperset(map(type, value)))


def as_tuple(name: str, value: Any) -> tuple[Any, ...]:
    """A sequence's items, or a bare item as the only one."""
    if isinstance(value, jax.core.Tracer):
        raise _traced(name, value)
    if isinstance(value, str | bytes | set | frozenset | dict):
        raise TypeError(
            f"{name} must be an integer or a sequence of integers, got "
            f"{reprlib.repr(value)}. Pass a tuple such as (0, 1)."
        )
    if not np.iterable(value):
        return (value,)
    items = tuple(itertools.islice(value, MAX_RANK + 1))
    if len(items) > MAX_RANK:
        raise ValueError(
            f"{name} has more than {MAX_RANK} entries, the limit on rank. "
            "Merge dimensions with a reshape first."
        )
    return items


def as_int(name: str, value: Any) -> int:
    if isinstance(value, jax.core.Tracer):
        raise _traced(name, value)
    if not isinstance(value, bool | np.bool_):
        with contextlib.suppress(TypeError):
            return operator.index(value)
    raise TypeError(
        f"{name} takes integers, got {reprlib.repr(value)} of type "
        f"{type(value).__name__}. Pass a Python or NumPy integer."
    )


def as_size(name: str, value: Any, *, least: int) -> Size:
    if jax.export.is_symbolic_dim(value):
        return value
    size = as_int(name, value)
    if size < least:
        raise ValueError(f"{name} has size {size}. Use sizes of {least} or more.")
    if size > MAX_ELEMENTS:
        raise ValueError(
            f"{name} has size {reprlib.repr(size)}, past the limit of 2**48 "
            "elements. Use a smaller size."
        )
    return size


def as_shape(value: Any) -> Shape:
    return tuple(as_size("shape", size, least=0) for size in as_tuple("shape", value))


def check_limits(packed_shape: Shape) -> None:
    if len(packed_shape) > MAX_RANK:
        raise ValueError(
            f"the packed array would have rank {len(packed_shape)}, past the limit "
            f"of {MAX_RANK}. Tile fewer axes, or merge dimensions first."
        )
    if math.prod(n for n in packed_shape if isinstance(n, int) and n) > MAX_ELEMENTS:
        raise ValueError(
            f"the packed shape {format_shape(packed_shape)} is past the limit of "
            "2**48 elements. Use smaller tiles or a smaller array."
        )


def _traced(name: str, value: Any) -> TypeError:
    return TypeError(
        f"{name} decides the result's shape, so it must be static, got a traced "
        f"{jax.typeof(value)}. Pass Python integers, or list the argument in "
        "jit's static_argnums."
    )
