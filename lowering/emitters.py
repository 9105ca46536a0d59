"""What each portable form emits."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
from jax.core import ShapedArray
from jax.extend.mlir import lower_with_sharding_in_types
from jax.interpreters import mlir

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering import cpu_loops, stablehlo
from jaxpack.lowering.forms import Form, Site


class _Emitter(NamedTuple):
    pack: Callable[..., jax.Array]
    unpack: Callable[..., jax.Array]
    keeps_bits: bool = False  # Without a cast to integers, which would be a pass of its own.
    needs_x64: bool = False


def _isolated(loop: cpu_loops.Loop, needs_x64: bool = False) -> _Emitter:
    pack, unpack = (partial(cpu_loops.isolated, packs=packs, loop=loop) for packs in (True, False))
    return _Emitter(pack, unpack, keeps_bits=True, needs_x64=needs_x64)


_EMITTERS = {
    Form.TRANSPOSE: _Emitter(stablehlo.pack_by_transpose, stablehlo.unpack_by_transpose),
    Form.MERGED_TRANSPOSE: _Emitter(
        partial(stablehlo.pack_by_transpose, merge=True),
        partial(stablehlo.unpack_by_transpose, merge=True),
    ),
    Form.WORDS: _Emitter(cpu_loops.pack_in_words, cpu_loops.unpack_in_words, needs_x64=True),
    Form.ISOLATED: _isolated(cpu_loops.in_tiles),
    Form.ISOLATED_ROWS: _isolated(cpu_loops.in_rows),
    Form.ISOLATED_WORDS: _isolated(cpu_loops.in_words, needs_x64=True),
    Form.UPDATE_SLICE: _Emitter(stablehlo.pack_by_update_slice, stablehlo.unpack_by_slice),
    Form.RESHAPE: _Emitter(stablehlo.pack_by_reshape, stablehlo.unpack_by_slice, keeps_bits=True),
}


def emit_form(
    ctx: mlir.LoweringRuleContext,
    operands: Sequence[Any],
    layout: Layout,
    packs: bool,
    form: Form,
    site: Site,
) -> Any:
    emitter, result = _EMITTERS[form], ctx.avals_out[0]
    move = emitter.pack if packs else emitter.unpack
    # A needless cast counts as arithmetic, for which JAX hands the program to another thread.
    is_safe = emitter.keeps_bits or (_compat.keeps_nans(result.dtype) and not site.is_export)
    if "cpu" in site.platforms and not is_safe:
        move = stablehlo.on_bits(move)
    # The emitters see plain types; XLA carries the sharding from end to end.
    plain = [ShapedArray(aval.shape, aval.dtype) for aval in ctx.avals_in]  # type: ignore[attr-defined]
    no_mesh = jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ()))
    with no_mesh, jax.enable_x64(True) if emitter.needs_x64 else contextlib.nullcontext():
        lower = mlir.lower_fun(move, multiple_results=False)
        (value,) = lower(ctx.replace(avals_in=plain), *operands, layout=layout)
    return lower_with_sharding_in_types(ctx, value, result)
