import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxpack
from tests.checks import layout_changes, primitives
from tests.oracle import iota
from tests.rewrites.checks import assert_close, check

SHAPE = (7, 6, 11)
TILING = jaxpack.Tiling((2, 0), (4, 2))  # Dimension 1 is untiled; the others are ragged.
RNG = np.random.default_rng(0)
Y = RNG.normal(size=TILING.packed_shape(SHAPE)).astype(np.float32)
Y[~np.asarray(TILING.mask(SHAPE))] = np.nan  # Padding that must never be seen.
ROW = RNG.normal(size=11).astype(np.float32)


def between(op, tiling=TILING):
    return lambda y, row: tiling.pack(op(TILING.unpack(y, SHAPE), row), padding_value=1)


@jax.custom_jvp
def centred_gradient(x):
    return 2 * x


centred_gradient.defjvps(lambda t, _, x: t - t.mean(0))


def with_doubled_gradient(function):
    wrapped = jax.custom_jvp(lambda x: function(x))
    wrapped.defjvps(lambda t, *_: 2 * t)
    return wrapped


@jax.custom_vjp
def clipped_gradient(x):
    return x * x


clipped_gradient.defvjp(
    lambda x: (x * x, x), lambda x, ct: (jnp.clip(ct * x, -0.1, 0.1) - ct.mean(),)
)


@pytest.mark.parametrize(
    ("kind", "op"),
    [
        ("elementwise", lambda x, row: jnp.log(x * x) / row + row[0]),
        ("elementwise", lambda x, row: jnp.where(x > row, x, row[0])),
        ("elementwise", lambda x, row: (x * 9).astype(np.int32) % 5),
        ("elementwise", lambda x, row: lax.bitcast_convert_type(x, np.int32) > 0),
        ("elementwise", lambda x, row: jax.nn.relu(x) + jax.nn.gelu(x) + jax.nn.softplus(x * row)),
        ("elementwise", lambda x, row: jax.checkpoint(jnp.sin)(x) + jnp.logaddexp(x, row[0])),
        ("elementwise", lambda x, row: centred_gradient(x)),
        ("call", lambda x, row: with_doubled_gradient(lambda x: x - x.mean(0))(x * row)),
        ("elementwise", lambda x, row: jax.nn.softmax(x * row)),
        ("elementwise", lambda x, row: clipped_gradient(x)),
        (
            "pad",
            lambda x, row: (
                jnp.pad(jnp.exp(x), [(0, 0), (1, 2), (0, 0)], constant_values=row[0]) ** 2
            ),
        ),
        ("reshape", lambda x, row: jnp.exp(jnp.sin(x).reshape(7, 2, 3, 11)).reshape(SHAPE) * 2),
        ("transpose", lambda x, row: jnp.exp(jnp.sin(x).T).T * 2),
        ("reduction", lambda x, row: x - x.mean(1, keepdims=True)),
        (
            "reduction",
            lambda x, row: (
                (e := jnp.exp(x * row - x.max(-1, keepdims=True))) / e.sum(-1, keepdims=True)
            ),
        ),
    ],
)
def test_an_unpack_and_a_pack_meet_through(kind, op):
    report = check(between(op), Y, ROW, fires=f"propagate_through_{kind}")
    assert all(np.prod(change.shape) <= 11 for change in report.after), report


@pytest.mark.parametrize("axes", [0, 1, (0, 2), None])
@pytest.mark.parametrize("reduce", [jnp.sum, jnp.max, jnp.min, jnp.prod, jnp.all, jnp.any])
def test_reductions_see_no_padding(reduce, axes):
    def function(y):
        x = TILING.unpack(y, SHAPE)
        return reduce(x > -2 if reduce in (jnp.all, jnp.any) else -jnp.tanh(x) / 9 - 1, axes)

    report = check(function, Y, fires="propagate_through_reduction")
    assert SHAPE not in [change.shape for change in report.after]


def test_integer_and_argmax_reductions():
    def function(y):
        x = TILING.unpack(y, SHAPE)
        return x.max(0), x.min(2), x.argmax(1), jnp.bitwise_and.reduce(x, 2)

    check(function, -iota(Y.shape, np.int32), fires="propagate_through_reduction")


@pytest.mark.parametrize(
    ("kind", "op"),
    [
        ("elementwise", lambda x, row: jnp.exp(jnp.cumsum(x, 0))[::-1]),
        ("pad", lambda x, row: jnp.pad(x, [(1, 0), (0, 0), (0, 0)])),
        ("reshape", lambda x, row: jnp.exp(x.reshape(7, 11, 6))),
        ("transpose", lambda x, row: x[::-1].T[::-1]),
        ("reduction", lambda x, row: x.argmax(0, keepdims=True)),
        ("broadcast", lambda x, row: x),
        ("call", lambda x, row: with_doubled_gradient(jnp.sort)(x)),
    ],
)
def test_must_not_cross(kind, op):
    check(between(op), Y, ROW, spares=f"propagate_through_{kind}")


def test_a_pack_rises_through_a_broadcast():
    function = lambda row: TILING.pack(jnp.broadcast_to(row, SHAPE), padding_value=row[0])
    report = check(function, ROW, fires="propagate_through_broadcast")
    assert [change.shape for change in report.after] == [(11,)]


def test_several_operands_share_one_change():
    check(lambda a, b: TILING.unpack(a, SHAPE) * TILING.unpack(b, SHAPE), Y, 2 * Y, remain=1)
    check(
        lambda x: [TILING.pack(f(x), padding_value=0) for f in (jnp.sin, jnp.cos)],
        iota(SHAPE),
        remain=1,
    )
    check(
        lambda y, x: TILING.pack(TILING.unpack(y, SHAPE) + x, padding_value=0),
        Y,
        iota(SHAPE),
        remain=1,
    )


def test_an_array_that_is_packed_anyway_is_packed_once():
    def function(x):
        return [TILING.pack(each, padding_value=0) for each in (x, x - x.mean(1, keepdims=True))]

    check(function, iota(SHAPE), remain=1)


def test_a_linear_function_stays_transposable():
    function, y = between(lambda x, row: x * row), np.nan_to_num(Y)
    linear = lambda f: jax.linear_transpose(lambda y: f(y, ROW), y)(y)
    assert_close(linear(jaxpack.optimize(function)), linear(function))


def test_a_move_that_costs_more_is_not_made():
    x = iota(SHAPE)
    report = check(
        lambda y, a, b: TILING.unpack(y, SHAPE) * a + b,
        Y,
        x,
        x,
        spares="propagate_through_elementwise",
    )
    assert "would save nothing" in report.after[0].reason
    widen = lambda y: TILING.unpack(y, SHAPE).astype(np.float32)
    check(widen, iota(Y.shape, np.int8), spares="propagate_through_elementwise")


def test_a_transpose_is_not_turned_into_a_pack_that_saves_nothing():
    report = check(lambda x: jaxpack.pack(x.T, 1, 2), iota((4, 6)), spares="merge_layout_changes")
    assert report.bytes_after == 0


def test_a_bias_shorter_than_its_tile_is_padded():
    tiling = jaxpack.Tiling((0, 1), (16, 16))
    function = lambda y, bias: tiling.pack(tiling.unpack(y, (384, 2)) + bias, padding_value=0)
    report = check(function, iota((24, 1, 16, 16)), iota(2))
    assert [change.packed_shape for change in report.after] == [(1, 16)]


def test_max_of_negatives_is_not_the_padding_and_shares_no_gradient_with_it():
    largest = jaxpack.optimize(lambda y: jaxpack.unpack(y, 0, 2, shape=3).max())
    assert not layout_changes(largest, np.zeros((2, 2)))
    assert largest(np.float32([[-3, -2], [-1, 0]])) == -1
    assert_close(
        jax.grad(largest)(jnp.full((2, 2), -np.inf, np.float32)), jnp.float32([[1, 1], [1, 0]]) / 3
    )


def test_junk_in_the_padding_reaches_no_gradient():
    loss = jaxpack.optimize(lambda w, y: jnp.sum(w * jnp.log(jaxpack.unpack(y, 0, 2, shape=3))))
    y = np.float32([[1, 2], [3, 0]])
    assert not layout_changes(loss, 1.0, y)
    w_bar, y_bar = jax.grad(loss, (0, 1))(1.0, y)
    np.testing.assert_allclose(w_bar, np.log(6), rtol=1e-6)
    np.testing.assert_allclose(y_bar, [[1, 1 / 2], [1 / 3, 0]], rtol=1e-6)
    assert np.isfinite(jax.hessian(lambda w: loss(w * w, y))(1.0))


@pytest.mark.parametrize("argnums", [0, 1, 2, (0, 1, 2)])
def test_junk_reaches_no_derivative_of_a_scale_or_a_bias(argnums):
    def loss(y, scale, bias):
        return jnp.sum(jnp.sin(bias - scale * jnp.log(TILING.unpack(y, SHAPE) ** 2) * scale))

    optimized, args = jaxpack.optimize(loss), (Y, ROW, ROW[::-1])
    assert not any(len(change.shape) == 3 for change in optimized.report(*args).after)

    def derivatives(function):
        first = jax.grad(function, argnums)
        second = jax.grad(lambda *a: sum(g.sum() for g in jax.tree.leaves(first(*a))), (0, 1, 2))
        return first(*args), second(*args), jax.jacfwd(function, argnums)(*args)

    actual, expected = (jax.jit(derivatives, static_argnums=0)(f) for f in (optimized, loss))
    assert all(np.isfinite(each).all() for each in jax.tree.leaves(expected))
    assert_close(actual, expected)


@pytest.mark.parametrize("tiling", [TILING, jaxpack.Tiling(2, 4).then(jaxpack.Tiling(2, 2))])
def test_a_result_gets_its_padding_written_and_anything_else_a_mask(tiling):
    def refilled(x, value):
        return tiling.pack(tiling.unpack(x, SHAPE), padding_value=value)

    args = iota(tiling.packed_shape(SHAPE)), np.float32(5)
    for function, op in (
        (refilled, "dynamic_update_slice"),
        (lambda *a: -refilled(*a), "select_n"),
    ):
        check(function, *args, fires="refill_padding", remain=0)
        assert op in primitives(jaxpack.optimize(function), *args)


@pytest.mark.parametrize(("ops", "has_iota"), [(1, True), (9, False)])
def test_the_mask_after_a_long_chain_is_a_table(ops, has_iota):
    chain = between(lambda x, _: functools.reduce(lambda x, _: jnp.sin(x), range(ops), x))
    check(chain, Y, ROW, remain=0)
    assert ("iota" in primitives(jaxpack.optimize(chain), Y, ROW)) == has_iota


def test_a_layers_scale_and_bias_share_one_shield():
    layer = between(lambda x, row: x * row + row)
    assert primitives(jaxpack.optimize(layer), Y, ROW).count("custom_jvp_call") == 2


@pytest.mark.parametrize("tiles", [(16, 1), (16, 16), (8, 128)])
def test_eight_layers_keep_no_change_of_the_activations(tiles):
    tiling, shape = jaxpack.Tiling((0, 1), tiles), (1000, 1001)

    def model(y, scale, bias):
        for _ in range(8):
            y = tiling.pack(jax.nn.relu(tiling.unpack(y, shape) * scale + bias), padding_value=0)
        return y

    args = [
        RNG.uniform(-1, 1, s).astype(np.float32) for s in (tiling.packed_shape(shape), 1001, 1001)
    ]
    optimized = jaxpack.optimize(model)
    assert all(np.prod(change.shape) == 1001 for change in optimized.report(*args).after)
    assert_close(optimized(*args), jax.jit(model)(*args))


def test_symbolic_sizes():
    def model(x, row):
        y = TILING.pack(x, padding_value=0)
        y = TILING.pack(jax.nn.relu(TILING.unpack(jnp.sin(y), x.shape) * row), padding_value=1)
        return y, TILING.unpack(y, x.shape).sum(0)

    specs = jax.export.symbolic_args_specs((iota(SHAPE), ROW), ("a, b, c", "c"))
    optimized = jaxpack.optimize(model)
    assert [len(change.shape) for change in optimized.report(*specs).after].count(3) == 1
    assert_close(
        jax.export.export(jax.jit(optimized))(*specs).call(iota(SHAPE), ROW),
        model(iota(SHAPE), ROW),
    )
