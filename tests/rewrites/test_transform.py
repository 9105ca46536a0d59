"""`optimize` on whole models: arguments, nesting, effects, sharding and its report."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import P, lax

import jaxpack
from tests.checks import layout_changes, primitives
from tests.meshes import AUTO, EXPLICIT, collectives, mesh_of, put
from tests.oracle import iota
from tests.rewrites.checks import assert_close, check

TILING, SHAPE = jaxpack.Tiling((0, 1), (2, 4)), (8, 7)
Y, W = iota((4, 2, 2, 4)) / 64, iota(SHAPE)


def layer(y):
    shape = (2 * len(y), 7)
    return TILING.pack(jax.nn.relu(jnp.sin(TILING.unpack(y, shape))), padding_value=0)


def with_weights(y):
    return layer(y) * TILING.pack(W, padding_value=1)


def with_custom_jvp(f):
    wrapped = jax.custom_jvp(f)
    wrapped.defjvps(lambda t, *_: 3 * t)
    return wrapped


def with_custom_vjp(f):
    wrapped = jax.custom_vjp(f)
    wrapped.defvjp(lambda y: (f(y), None), lambda _, ct: (5 * ct,))
    return wrapped


NESTINGS = {
    "jit": jax.jit,
    "remat": jax.checkpoint,
    "custom_jvp": with_custom_jvp,
    "custom_vjp": with_custom_vjp,
    "scan": lambda f: lambda y: lax.scan(lambda y, _: (f(y), None), y, length=2)[0],
    "cond": lambda f: lambda y: lax.cond(y.sum() > 0, f, lambda y: f(-y), y),
    "scan_in_remat_in_jit": lambda f: jax.jit(jax.checkpoint(NESTINGS["scan"](f))),
}


@pytest.mark.parametrize("nest", NESTINGS.values(), ids=NESTINGS)
def test_bodies_are_rewritten_and_their_weights_folded(nest):
    check(nest(with_weights), Y, remain=0)


def test_stacked_weights_of_a_scan_are_packed_once_if_they_are_constant():
    def model(y, stack):
        step = lambda y, w: (y * TILING.pack(w, padding_value=2), None)
        return lax.scan(step, y, stack)[0]

    stack = np.stack([W, -W, W + 1])
    check(lambda y: model(y, stack), Y, fires="hoist_pack_out_of_scan", remain=0)
    check(lambda y: model(y, stack), Y, spares="hoist_pack_out_of_scan", constant_limit=W.nbytes)
    check(model, Y, stack, spares="hoist_pack_out_of_scan")


def test_while_loop():
    def function(y):
        return lax.while_loop(
            lambda c: c[0] < 2 + 0 * layer(c[1]).sum(),
            lambda c: (c[0] + 1, with_weights(c[1])),
            (0, y),
        )

    assert not layout_changes(jaxpack.optimize(function), Y)
    assert_close(jaxpack.optimize(function)(Y), jax.jit(function)(Y))


def test_inside_and_outside_other_transformations():
    batch = np.stack([Y, -Y])
    expected = jax.vmap(with_weights)(batch)
    for function in (
        jax.jit(jax.vmap(jaxpack.optimize(with_weights))),
        jaxpack.optimize(jax.vmap(jax.jit(with_weights))),
    ):
        assert not layout_changes(function, batch)
        assert_close(function(batch), expected)
    closing = jax.grad(
        lambda w: jaxpack.optimize(lambda y: layer(y) * TILING.pack(w, padding_value=0))(Y).sum()
    )
    assert_close(closing(W), TILING.unpack(layer(Y), SHAPE))


def test_pytrees_keywords_and_static_arguments():
    def model(params, *, depth, mode="add", rate=0.0):
        """Documented."""
        y = params["y"]
        for _ in range(depth):
            y = layer(y)
        return {"out": (y + rate if mode == "add" and rate > 0 else y, None)}

    optimized = jaxpack.optimize(model)
    assert (optimized.__doc__, inspect.signature(optimized)) == (
        "Documented.",
        inspect.signature(model),
    )
    for options in (
        {"depth": 1},
        {"depth": 2, "mode": "skip"},
        {"depth": 1, "rate": 0.5},
        {"depth": 1, "rate": 2.0},
    ):
        assert_close(optimized({"y": Y}, **options), model({"y": Y}, **options))


def test_shapes_that_were_seen_are_not_rewritten_again():
    asked = []
    optimized = jaxpack.optimize(lambda y, scale: layer(y) * scale, control=asked.append)
    optimized(Y, 1.0)
    count = len(asked)
    optimized(2 * Y, 3.0)
    assert len(asked) == count > 0
    optimized(Y[:2], 1.0)
    assert len(asked) == 2 * count


def test_effects_keep_their_order_and_unknown_ops_stay():
    seen = []

    def function(y):
        x = TILING.unpack(y, SHAPE)
        for step in range(3):
            x = TILING.unpack(TILING.pack(jnp.sort(-x), padding_value=0), SHAPE)
            jax.debug.callback(
                lambda v, step=step: seen.append((step, float(v))), x[0, 0], ordered=True
            )
        return y

    jax.block_until_ready(jaxpack.optimize(function)(Y))
    jax.effects_barrier()
    optimized, seen[:] = list(seen), []
    function(Y)
    jax.effects_barrier()
    assert optimized == seen
    assert primitives(jaxpack.optimize(function), Y).count("sort") == 3


def test_writes_to_a_ref_keep_their_order():
    def function(y):
        ref = jax.new_ref(layer(y))
        before = ref[...]
        ref[...] = layer(before + 1)
        return before, ref[...]

    assert_close(jaxpack.optimize(function)(Y), jax.jit(function)(Y))


def test_control_vetoes_single_rewrites():
    report = check(layer, Y, control=lambda rewrite: rewrite.op != "sin", remain=2)
    assert "sin" not in [rewrite.op for rewrite in report.rewrites]
    report = check(with_weights, Y, control=lambda rewrite: False, remain=3)
    assert not report.rewrites
    assert all("vetoed" in change.reason for change in report.after), report


def test_report_counts_changes_and_bytes_and_gives_reasons():
    report = check(lambda y: jnp.sort(TILING.unpack(layer(y), SHAPE)), Y)
    assert (report.bytes_before, report.bytes_after) == (3 * (56 + 64) * 4, (56 + 64) * 4)
    assert str(report).splitlines()[0] == "layout changes: 3 before, 1 after"
    assert __file__ in report.rewrites[0].location
    assert (
        "between an input and sort"
        in check(lambda y: jnp.sort(TILING.unpack(y, SHAPE)), Y).after[0].reason
    )


@pytest.mark.parametrize("axis_type", [AUTO, EXPLICIT])
@pytest.mark.parametrize("mapped", [False, True])
def test_sharded(axis_type, mapped):
    mesh = mesh_of(axis_type)

    def model(y, row):
        x = TILING.unpack(layer(y), (2 * len(y), 7)) * row
        return TILING.pack(x - x.max(1, keepdims=True), padding_value=row[0])

    function = (
        jax.shard_map(model, mesh=mesh, in_specs=(P("x"), P()), out_specs=P("x"))
        if mapped
        else model
    )
    with jax.set_mesh(mesh):
        y, row = put(Y, mesh, "x"), put(iota(7), mesh)
        report = check(function, y, row)
        assert all(np.prod(change.shape) == 7 for change in report.after), report
        assert not collectives(jaxpack.optimize(function), y, row)


def test_a_jit_with_shardings_is_kept():
    mesh = mesh_of(AUTO)
    optimized = jaxpack.optimize(jax.jit(layer, out_shardings=jax.NamedSharding(mesh, P("x"))))
    assert optimized(put(Y, mesh)).sharding.spec == P("x")
    assert not layout_changes(optimized, Y)


def test_long_programs_need_no_deep_recursion():
    def function(y):
        x = TILING.unpack(y, SHAPE)
        for _ in range(3000):
            x = -x
        return TILING.pack(x, padding_value=0)

    assert len(jaxpack.optimize(function).report(Y).before) == 2


def test_bad_options_are_named():
    with pytest.raises(TypeError, match="fn must be a function, got 3"):
        jaxpack.optimize(3)
    with pytest.raises(TypeError, match="control must be a function or None, got False"):
        jaxpack.optimize(layer, control=False)
    with pytest.raises(ValueError, match="constant_limit is -1"):
        jaxpack.optimize(layer, constant_limit=-1)
    with pytest.raises(TypeError, match="neither an array nor hashable"):
        jaxpack.optimize(layer)({1})
