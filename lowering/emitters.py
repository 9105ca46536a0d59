"""What each form emits, other than the native call."""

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
from jaxpack.lowering.gpu import words
from jaxpack.lowering.loop_shapes import Nesting


class _Emitter(NamedTuple):
    pack: Callable[..., jax.Array]
    unpack: Callable[..., jax.Array]
    keeps_bits: bool = False  # Without a cast to integers, which would be a pass of its own.
    setting: Callable[[], contextlib.AbstractContextManager[Any]] = contextlib.nullcontext
    is_isolated: bool = False


def _both_ways(move: Callable[..., jax.Array], **options: Any) -> _Emitter:
    return _Emitter(partial(move, packs=True), partial(move, packs=False), **options)


_isolated = partial(_both_ways, is_isolated=True)


def _by_pallas(*operands: Any, **params: Any) -> jax.Array:
    from jaxpack.lowering.gpu import mosaic  # Pallas takes a second to import.

    return mosaic.move(*operands, **params)


_EMITTERS = {
    # Pallas itself would fail the check for leaks.
    Form.PALLAS: _both_ways(_by_pallas, setting=partial(jax.check_tracer_leaks, False)),
    Form.TRANSPOSE: _Emitter(stablehlo.pack_by_transpose, stablehlo.unpack_by_transpose),
    Form.MERGED_TRANSPOSE: _Emitter(
        partial(stablehlo.pack_by_transpose, merge=True),
        partial(stablehlo.unpack_by_transpose, merge=True),
    ),
    Form.WORDS: _Emitter(
        stablehlo.pack_by_transpose,
        cpu_loops.unpack_in_words,
        setting=partial(jax.enable_x64, True),
    ),
    Form.GPU_WORDS: _both_ways(words.move),
    Form.ISOLATED: _isolated(cpu_loops.in_tiles),
    Form.ISOLATED_ROWS: _isolated(partial(cpu_loops.in_rows, nesting=Nesting.GROUPS)),
    Form.ISOLATED_JOINED: _isolated(partial(cpu_loops.in_rows, nesting=Nesting.JOINED)),
    Form.ISOLATED_UNROLLED: _isolated(partial(cpu_loops.in_rows, nesting=Nesting.UNROLLED)),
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
    only_transposes = not (layout.pads or form is Form.UPDATE_SLICE or site.is_partitioned)
    keeps_nans = _compat.keeps_nans(result.dtype, only_transposes) and not site.is_export
    # A needless cast counts as arithmetic, for which JAX hands the program to another thread.
    if "cpu" in site.platforms and not (emitter.keeps_bits or keeps_nans):
        move = stablehlo.on_bits(move)
    if emitter.is_isolated:
        move = cpu_loops.isolated(move, packs)
    # The emitters see plain types; XLA carries the sharding from end to end.
    plain = [ShapedArray(aval.shape, aval.dtype) for aval in ctx.avals_in]  # type: ignore[attr-defined]
    no_mesh = jax.sharding.use_abstract_mesh(jax.sharding.AbstractMesh((), ()))
    with no_mesh, emitter.setting():
        lower = mlir.lower_fun(move, multiple_results=False)
        (value,) = lower(ctx.replace(avals_in=plain), *operands, layout=layout)
    return lower_with_sharding_in_types(ctx, value, result)
