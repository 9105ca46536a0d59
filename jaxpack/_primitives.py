"""The `pack` and `unpack` primitives and their rules.

Both take a `layout` and a `strategy`. `pack` has the padding value as a second
operand exactly when its layout pads.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.core import ShapedArray
from jax.experimental import jet
from jax.extend import source_info_util
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir, xla

from jaxpack import _compat, _sharding
from jaxpack._layout import Layout
from jaxpack._mask import real_mask
from jaxpack._padding import is_key
from jaxpack.lowering import rule, stablehlo

# Errors and profiles then point at the user's line, not at this package.
source_info_util.register_exclusion(os.path.dirname(__file__) + os.sep)

pack_p = Primitive("pack")
unpack_p = Primitive("unpack")


def pack(x: Any, padding_value: Any = None, *, layout: Layout, strategy: str) -> jax.Array:
    """Binds `pack_p`. `padding_value` has the dtype of `x`; None means zero bits."""
    if is_key(x.dtype):
        return _pack_keys(x, padding_value, layout, strategy)
    operands = [x]
    if layout.pads:
        operands = vary_alike(x, np.zeros((), x.dtype) if padding_value is None else padding_value)
    if _compat.is_tracing_pallas_kernel():
        return stablehlo.pack_by_transpose(*operands, layout=layout)
    return pack_p.bind(*operands, layout=layout, strategy=strategy)


def unpack(y: Any, *, layout: Layout, strategy: str) -> jax.Array:
    """Binds `unpack_p`."""
    if is_key(y.dtype):
        data = jax.random.key_data(y)
        data = unpack(data, layout=_with_key_words(layout, data), strategy=strategy)
        return jax.random.wrap_key_data(data, impl=jax.random.key_impl(y))
    if _compat.is_tracing_pallas_kernel():
        return stablehlo.unpack_by_transpose(y, layout=layout)
    return unpack_p.bind(y, layout=layout, strategy=strategy)


def _pack_keys(keys: Any, padding_key: Any, layout: Layout, strategy: str) -> jax.Array:
    data = jax.random.key_data(keys)
    layout = _with_key_words(layout, data)
    packed = pack(data, layout=layout, strategy=strategy)
    if layout.pads and padding_key is not None:
        mask = real_mask(layout, _sharding.explicit_sharding(packed))
        packed = jnp.where(mask, packed, jax.random.key_data(padding_key))
    return jax.random.wrap_key_data(packed, impl=jax.random.key_impl(keys))


def _with_key_words(layout: Layout, data: jax.Array) -> Layout:
    return layout.insert_dim(data.shape[-1], len(layout.shape), len(layout.axes))


def vary_alike(x: Any, padding_value: Any) -> list[Any]:
    """Under `shard_map`, makes both operands vary over the same mesh axes."""
    if not isinstance(padding_value, jax.core.Tracer):
        return [x, padding_value]
    varying = [jax.typeof(each).manual_axis_type.varying for each in (x, padding_value)]
    return [
        lax.pcast(x, tuple(sorted(varying[1] - varying[0])), to="varying"),
        lax.pcast(padding_value, tuple(sorted(varying[0] - varying[1])), to="varying"),
    ]


def _pack_abstract_eval(
    x: ShapedArray, *padding: ShapedArray, layout: Layout, strategy: str
) -> ShapedArray:
    expected = [(layout.shape, x.dtype)] + [((), x.dtype)] * layout.pads
    if [(each.shape, each.dtype) for each in (x, *padding)] != expected:
        raise TypeError(f"pack: operands {(x, *padding)} do not fit the layout {layout}.")
    return _sharding.packed_aval(x, layout)


def _unpack_abstract_eval(y: ShapedArray, *, layout: Layout, strategy: str) -> ShapedArray:
    if y.shape != layout.packed_shape:
        raise TypeError(f"unpack: operand {y} does not fit the layout {layout}.")
    return _sharding.source_aval(y, layout)


def _pack_transpose(
    cotangent: jax.Array, x: Any, *padding: Any, layout: Layout, strategy: str
) -> list[jax.Array | None]:
    def padding_cotangent() -> jax.Array:
        # Not lax.pad's rule, a difference of two sums, which loses precision.
        mask = real_mask(layout, _sharding.explicit_sharding(cotangent))
        return jnp.sum(lax.select(mask, jnp.zeros_like(cotangent), cotangent))

    return [
        unpack(cotangent, layout=layout, strategy=strategy) if ad.is_undefined_primal(x) else None,
        *(padding_cotangent() if ad.is_undefined_primal(v) else None for v in padding),
    ]


def _unpack_transpose(
    cotangent: jax.Array, y: Any, *, layout: Layout, strategy: str
) -> list[jax.Array]:
    return [pack(cotangent, layout=layout, strategy=strategy)]


def _pack_batching(
    operands: Sequence[jax.Array], dims: Sequence[int | None], *, layout: Layout, strategy: str
) -> tuple[jax.Array, int]:
    x, *padding = operands
    values_are_batched = bool(padding) and dims[1] is not None
    if dims[0] is not None:
        layout = layout.insert_dim(x.shape[dims[0]], dims[0], 0)
        strategy = _batched_strategy(strategy, layout)
    if not values_are_batched:
        return pack(x, *padding, layout=layout, strategy=strategy), 0
    packed = pack(x, layout=layout, strategy=strategy)
    mask = real_mask(layout, _sharding.explicit_sharding(packed))
    rank = packed.ndim + (dims[0] is None)
    values = lax.expand_dims(padding[0], range(1, rank))
    return _compat.with_weak_type(jnp.where(mask, packed, values), jax.typeof(x).weak_type), 0


def _unpack_batching(
    operands: Sequence[jax.Array], dims: Sequence[int], *, layout: Layout, strategy: str
) -> tuple[jax.Array, int]:
    (y,), (axis,) = operands, dims
    layout = layout.insert_dim(y.shape[axis], 0, axis)
    return unpack(y, layout=layout, strategy=_batched_strategy(strategy, layout)), 0


def _batched_strategy(strategy: str, layout: Layout) -> str:
    """Moving the batch to the front can end a pad-like op's claim to the shortcut."""
    return "portable" if strategy == "update_slice" and not layout.is_pad_like else strategy


for _primitive, _abstract_eval, _transpose, _batching, _lowering in (
    (pack_p, _pack_abstract_eval, _pack_transpose, _pack_batching, rule.lower_pack),
    (unpack_p, _unpack_abstract_eval, _unpack_transpose, _unpack_batching, rule.lower_unpack),
):
    _primitive.def_impl(functools.partial(xla.apply_primitive, _primitive))
    _primitive.def_abstract_eval(_abstract_eval)
    ad.deflinear2(_primitive, _transpose)
    jet.deflinear(_primitive)
    _compat.support_unreduced(_primitive)
    batching.primitive_batchers[_primitive] = _batching
    # Not cacheable: equal equations lower differently beside different neighbours.
    mlir.register_lowering(_primitive, _lowering, cacheable=False)
