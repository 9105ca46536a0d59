"""`optimize`, the function transformation."""

from __future__ import annotations

import functools
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpack import _compat
from jaxpack._arguments import as_int, errors_from
from jaxpack.rewrites.context import Context
from jaxpack.rewrites.driver import optimized_graph
from jaxpack.rewrites.graph import Graph
from jaxpack.rewrites.report import Report, Rewrite, changes_in


def optimize(
    fn: Callable[..., Any],
    *,
    control: Callable[[Rewrite], Any] | None = None,
    constant_limit: int = 2**28,
) -> Any:
    """Cancels, folds and propagates the packs and unpacks of a function.

    `fn` is traced as by `jax.jit`, once for each set of shapes. Arrays and floats
    among its arguments are traced; ints, strings and other objects are static.

    Args:
      fn: The function to optimise.
      control: Called with each rewrite before it is made; returning False vetoes
        it. The rewrite has `name`, `op`, `shape`, `dtype` and `location`.
      constant_limit: The most bytes of constants that may be packed or unpacked
        ahead of time, which stores them a second time.

    Returns:
      A function with the signature and the values of `fn`. Its `report` method takes
      the same arguments and describes the rewrites.

    Examples:
      >>> tiling = jaxpack.Tiling((0, 1), (2, 2))
      >>> def double(y):
      ...     return tiling.pack(2 * tiling.unpack(y, (4, 4)))
      >>> report = jaxpack.optimize(double).report(jnp.ones((2, 2, 2, 2)))
      >>> len(report.before), len(report.after)
      (2, 0)
    """
    with errors_from("optimize"):
        if not callable(fn):
            raise TypeError(f"fn must be a function, got {reprlib.repr(fn)}.")
        if control is not None and not callable(control):
            raise TypeError(f"control must be a function or None, got {reprlib.repr(control)}.")
        if as_int("constant_limit", constant_limit) < 0:
            raise ValueError(f"constant_limit is {constant_limit}. Pass 0 or more bytes.")

    def rewrite(traced: Any) -> tuple[Graph, Context]:
        context = Context(optimized_graph, control, constant_limit)
        unknown = [None] * len(traced.in_avals)
        return optimized_graph(context, traced.jaxpr, traced.consts, unknown), context

    def rewritten(signature: _Signature, arrays: list[Any]) -> Any:
        traced, results = jax.make_jaxpr(signature.bind(fn), return_shape=True)(*arrays)
        graph, _ = rewrite(traced)
        return jax.tree.unflatten(jax.tree.structure(results), graph.run(*arrays))

    def reported(signature: _Signature, arrays: list[Any]) -> Report:
        traced = jax.make_jaxpr(signature.bind(fn))(*arrays)
        _, context = rewrite(traced)
        return Report(tuple(context.done), changes_in(traced.jaxpr), tuple(context.kept))

    rewritten.__name__ = getattr(fn, "__name__", "optimized")
    optimized: Any = functools.wraps(fn, updated=())(
        _with_split_arguments(_compat.inlined_jit(rewritten, static_argnums=0))
    )
    optimized.report = _with_split_arguments(reported)
    return optimized


class _Signature(NamedTuple):
    """All of a call's arguments but its arrays."""

    tree: Any
    static: tuple[tuple[int, type, Any], ...]  # Position, type and value.

    def bind(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        def on_arrays(*arrays: Any) -> Any:
            leaves = list(arrays)
            for position, _, value in self.static:
                leaves.insert(position, value)
            args, kwargs = jax.tree.unflatten(self.tree, leaves)
            return fn(*args, **kwargs)

        return on_arrays


def _with_split_arguments(run: Callable[[_Signature, list[Any]], Any]) -> Callable[..., Any]:
    needs_static_floats: set[_Signature] = set()

    def call(*args: Any, **kwargs: Any) -> Any:
        leaves, tree = jax.tree.flatten((args, kwargs))
        signature, arrays = _split(leaves, tree, traced=(float, complex))
        if signature not in needs_static_floats:
            try:
                return run(signature, arrays)
            except jax.errors.ConcretizationTypeError:
                # Such as `if rate > 0`, which the plain function accepts.
                if not any(isinstance(leaf, float | complex) for leaf in leaves):
                    raise
                needs_static_floats.add(signature)
        return run(*_split(leaves, tree, traced=()))

    return call


def _split(leaves: list[Any], tree: Any, traced: tuple[type, ...]) -> tuple[_Signature, list[Any]]:
    arrays, static = [], []
    for position, leaf in enumerate(leaves):
        is_array = hasattr(leaf, "shape") and hasattr(leaf, "dtype")
        if isinstance(leaf, traced) or (
            is_array and not isinstance(leaf, type | np.integer | np.bool_ | str)
        ):
            arrays.append(leaf)
        elif type(leaf).__hash__ is None:
            raise TypeError(
                f"optimize: the argument {reprlib.repr(leaf)} is neither an array nor hashable. "
                "Close over it, or register its type as a pytree."
            )
        else:
            static.append((position, type(leaf), leaf))
    return _Signature(tree, tuple(static)), arrays
