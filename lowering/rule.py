"""The lowering rule of both primitives."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.interpreters import mlir
from jax.sharding import PartitionSpec

from jaxpack import _sharding
from jaxpack._arguments import errors_from
from jaxpack._layout import Layout
from jaxpack.lowering import native, tuning
from jaxpack.lowering.choice import choose
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.emitters import emit_form
from jaxpack.lowering.forms import Form, Site
from jaxpack.lowering.neighbours import Neighbours, find_neighbours


def _lower(
    packs: bool, ctx: mlir.LoweringRuleContext, *operands: Any, layout: Layout, strategy: str
) -> Sequence[Any]:
    operand: Any = ctx.avals_in[0]
    result = ctx.avals_out[0]
    module = ctx.module_context
    # Types on a fully explicit mesh say what each shard holds: whole tiles.
    mesh = operand.sharding.mesh
    partitioned = _is_partitioned(module.axis_context)
    # XLA would sum an unreduced array before ops that are not marked as it is.
    is_unreduced = bool(operand.sharding.spec.unreduced)
    by_shard = partitioned and bool(mesh.explicit_axes) and not mesh.auto_axes
    local = _sharding.shard_layout(layout, operand if packs else result) if by_shard else layout
    is_export = module.lowering_parameters.for_export
    platforms = tuple(ctx.platforms or module.platforms)
    site = Site(
        platforms,
        is_export,
        partitioned,
        by_shard,
        find_neighbours(module, on_cpu="cpu" in platforms),
        Cpu() if is_export else native.cpu(),
    )
    with errors_from("pack" if packs else "unpack"):
        if is_unreduced and partitioned and not by_shard:
            raise ValueError(
                f"the array is unreduced on a mesh with automatic axes {mesh.auto_axes}, which "
                "this JAX cannot map by shard. Reduce it with jax.sharding.reshard, or upgrade JAX."
            )
        form = choose(strategy, local, operand.dtype, packs, site).form
    if by_shard and (form in (Form.NATIVE, Form.PALLAS) or is_unreduced):
        return _lower_by_shard(ctx, operands, local, "native" if form is Form.NATIVE else strategy)
    if form is Form.NATIVE:
        if packs and strategy == "auto" and site.neighbours is Neighbours.BROADCAST:
            return _lower_staggered(ctx, operands, layout)
        return native.emit_call(ctx, operands, layout, packs)
    return [emit_form(ctx, operands, layout, packs, form, site)]


def _lower_by_shard(
    ctx: mlir.LoweringRuleContext, operands: Sequence[Any], local: Layout, strategy: str
) -> Sequence[Any]:
    primitive: Any = ctx.primitive
    sharding = ctx.avals_out[0].sharding
    specs = [aval.sharding.spec for aval in ctx.avals_in]  # type: ignore[attr-defined]
    per_shard = jax.shard_map(
        functools.partial(primitive.bind, layout=local, strategy=strategy),
        mesh=sharding.mesh,
        in_specs=(specs[0], *[PartitionSpec()] * (len(specs) - 1)),
        out_specs=sharding.spec,
        axis_names=set(sharding.mesh.explicit_axes),
    )
    return mlir.lower_fun(per_shard, multiple_results=False)(ctx, *operands)


def _lower_staggered(
    ctx: mlir.LoweringRuleContext, operands: Sequence[Any], layout: Layout
) -> Sequence[Any]:
    """Packs with a spare tile, which the user's loop skips for free.

    XLA lays temporaries end to end. A fused loop over many vectors of 4 KB would
    otherwise find them all in the same cache sets.
    """
    result = ctx.avals_out[0]
    aliases = result.size * result.dtype.itemsize % tuning.ALIASING_STRIDE == 0
    if not (aliases and layout.pads and layout.axes[0] and layout.axes[0][0].level == 0):
        return native.emit_call(ctx, operands, layout, True)
    (lead, *rest), *axes = layout.axes
    roomy = Layout(layout.shape, ((lead._replace(size=lead.size + 1), *rest), *axes))
    roomy_aval = result.update(shape=roomy.packed_shape)
    values = native.emit_call(ctx.replace(avals_out=[roomy_aval]), operands, roomy, True)
    trim = functools.partial(lax.slice_in_dim, start_index=0, limit_index=result.shape[0])
    return mlir.lower_fun(trim, multiple_results=False)(ctx.replace(avals_in=[roomy_aval]), *values)


def _is_partitioned(axis_context: Any) -> bool:
    if isinstance(axis_context, mlir.ShardingContext):
        return bool(axis_context.num_devices > 1)
    return any(
        size > 1 and name not in axis_context.manual_axes
        for name, size in axis_context.mesh.shape.items()
    )


lower_pack = functools.partial(_lower, True)
lower_unpack = functools.partial(_lower, False)
