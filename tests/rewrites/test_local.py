"""Cancels, folds, constants and pads: for each rewrite, where it fires and where it must not."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxpack
from jaxpack import pack, unpack
from tests.checks import primitives
from tests.oracle import iota
from tests.rewrites.checks import check


def pack0(x, *layout):
    return pack(x, *layout, padding_value=0)


def rows(x, high, value=0, low=0):
    return jnp.pad(x, [(low, high)] + [(0, 0)] * (x.ndim - 1), constant_values=value)


W = iota((6, 5))

# The rewrite, the operand's shape, the function, and how many layout changes remain.
FIRES = [
    (
        "cancel_unpack_of_pack",
        (7, 3),
        lambda x: unpack(pack0(x, 0, 4), 0, 4, (0, 1), shape=x.shape),
        0,
    ),
    (
        "cancel_pack_of_unpack",
        (2, 3, 4),
        lambda y: pack(unpack(y, 0, 4, shape=(8, 3)), (0, 1), (4, 1)),
        0,
    ),
    (
        "refill_padding",
        (2, 3, 4),
        lambda y: pack(unpack(y, 0, 4, shape=(7, 3)), 0, 4, padding_value=y[0, 0, 0]),
        0,
    ),
    (
        "merge_layout_changes",
        (19, 4, 6),
        lambda x: pack0(x.transpose(1, 2, 0), (2, 1), (16, 2), (0, 2, 1)),
        1,
    ),
    ("merge_layout_changes", (7, 3), lambda x: pack0(x, 0, 4).transpose(2, 0, 1), 1),
    ("merge_layout_changes", (4, 3, 2), lambda y: unpack(y.T, 0, 4, shape=(7, 3)).T, 1),
    ("merge_layout_changes", (7, 3), lambda x: pack0(pack0(x, 0, 4), (0, 2), (3, 2)), 1),
    ("merge_layout_changes", (2, 3, 4), lambda y: pack0(unpack(y, 0, 4, shape=(8, 3)), 1, 2), 1),
    ("merge_layout_changes", (2, 6, 4), lambda y: pack(unpack(y, 0, 4, shape=(7, 6)), 1, 2), 1),
    ("drop_free_change", (2, 3), lambda x: pack(x, (), ()), 0),
    ("fold_pad_into_pack", (5, 3), lambda x: pack0(rows(x, 2), 0, 4), 1),
    ("fold_pad_into_pack", (5, 3), lambda x: pack(rows(x, 3, x[0, 0]), 0, 4), 1),
    ("fold_slice_into_unpack", (2, 3, 4), lambda y: unpack(y, 0, 4, shape=(8, 3))[:5], 1),
    ("fold_splat", (), lambda v: pack(jnp.full((3, 4), v), 0, 2, padding_value=9), 0),
    ("fold_splat", (), lambda v: unpack(jnp.ones((2, 3, 4)), 0, 4, shape=(7, 3)) * v, 0),
    (
        "fold_constant",
        (),
        lambda v: pack(jnp.asarray(W).T.astype(jnp.bfloat16), 0, 4, padding_value=7) * v,
        0,
    ),
    ("fold_constant", (), lambda v: unpack(W, 0, 5, shape=(28,)) * v, 0),
    ("sink_pad_below_reshape", (5, 6), lambda x: pack(rows(x, 3).reshape(8, 2, 3), 0, 4), 1),
    ("sink_pad_below_reshape", (5, 2, 3), lambda x: pack(rows(x, 3).reshape(8, 6), 0, 4), 1),
    (
        "hoist_pad_above_reshape",
        (2, 3, 5),
        lambda x: pack(jnp.pad(rows(x, 1).reshape(9, 5), [(0, 0), (0, 1)]), 1, 2, (1, 0)),
        1,
    ),
    (
        "hoist_pad_above_reshape",
        (5, 5),
        lambda x: pack(
            jnp.pad(rows(x, 1).reshape(2, 3, 5), [(0, 0), (0, 0), (0, 1)]), 2, 2, (2, 1, 0)
        ),
        1,
    ),
    ("merge_pads", (5, 3), lambda x: pack(rows(rows(x, 1), 2), 0, 4), 1),
]

SPARES = [
    ("cancel_unpack_of_pack", (7, 3), lambda x: unpack(pack0(x, 0, 4), 0, 4, shape=(8, 3))),
    (
        "cancel_unpack_of_pack",
        (4, 4),
        lambda x: unpack(pack(x, (0, 1), (2, 2)), (1, 0), (2, 2), shape=(4, 4)),
    ),
    ("cancel_pack_of_unpack", (2, 3, 4), lambda y: pack0(unpack(y, 0, 4, shape=(7, 3)), 0, 4)),
    ("refill_padding", (2, 3, 4), lambda y: pack0(unpack(y, 0, 4, shape=(7, 3)), 0, 3)),
    ("merge_layout_changes", (2, 3, 4), lambda y: pack0(unpack(y, 0, 4, shape=(7, 3)), 0, 3)),
    ("merge_layout_changes", (7, 3), lambda x: pack(pack0(x, 0, 4), 1, 2, padding_value=1)),
    ("merge_layout_changes", (6,), lambda x: pack0(x.reshape(2, 3), 1, 4)),
    ("merge_layout_changes", (8, 3), lambda x: (y := pack(x, 0, 4), y.T)),
    ("drop_free_change", (2, 2), lambda x: pack(x, (), (), (1, 0))),
    ("fold_pad_into_pack", (8, 3), lambda x: pack(jnp.pad(x, [(0, 0), (0, 1)]), 0, 4)),
    ("fold_pad_into_pack", (4,), lambda x: pack(rows(x, 4), 0, 4)),
    ("fold_pad_into_pack", (5, 3), lambda x: pack0(rows(x, 1, low=1), 0, 4)),
    ("fold_pad_into_pack", (5, 3), lambda x: pack0(rows(x, 1, 9), 0, 4)),
    ("fold_pad_into_pack", (5, 3), lambda x: pack0(rows(x, 1, -0.0), 0, 4)),
    ("fold_pad_into_pack", (7, 3), lambda x: pack0(lax.pad(x, 0.0, [(0, -1, 0), (0, 0, 0)]), 0, 4)),
    ("fold_slice_into_unpack", (2, 3, 4), lambda y: unpack(y, 0, 4, shape=(8, 3))[:4]),
    ("fold_slice_into_unpack", (2, 3, 4), lambda y: unpack(y, 0, 4, shape=(8, 3))[1:]),
    ("fold_slice_into_unpack", (2, 3, 4), lambda y: unpack(y, 0, 4, shape=(8, 3))[:, :2]),
    (
        "fold_slice_into_unpack",
        (1, 3, 4),
        lambda y: lax.slice(unpack(y, 0, 4, shape=(4, 3)), (0, 0), (4, 3), (2, 1)),
    ),
    ("fold_splat", (4,), lambda v: pack(jnp.broadcast_to(v, (4, 4)), 0, 2)),
    ("fold_constant", (), lambda v: pack(W, 0, 4, padding_value=v)),
    ("sink_pad_below_reshape", (5, 6), lambda x: pack(rows(x, 3).reshape(2, 4, 6), 0, 2)),
    ("sink_pad_below_reshape", (5, 6), lambda x: pack(rows(x, 3, x[0, 0]).reshape(8, 2, 3), 0, 4)),
    ("sink_pad_below_reshape", (5, 6), lambda x: (p := rows(x, 3), pack(p.reshape(8, 2, 3), 0, 4))),
    ("hoist_pad_above_reshape", (2, 3, 5), lambda x: rows(rows(x, 1).reshape(9, 5), 1)),
    ("merge_pads", (5, 3), lambda x: pack(rows(rows(x, 1, 1), 2), 0, 4)),
]


@pytest.mark.parametrize(("name", "shape", "function", "remain"), FIRES)
def test_fires(name, shape, function, remain):
    check(function, iota(shape), fires=name, remain=remain)


@pytest.mark.parametrize(("name", "shape", "function"), SPARES)
def test_must_not_fire(name, shape, function):
    check(function, iota(shape), spares=name)


def test_a_pad_folds_through_a_reshape():
    optimized = jaxpack.optimize(lambda x: pack(rows(x, 3).reshape(8, 2, 3), 0, 4))
    assert primitives(optimized, iota((5, 6))) == ["pack"]


def test_a_splat_keeps_its_padding():
    ones = jaxpack.optimize(
        lambda v: (pack0(jnp.ones(3), 0, 2), pack(jnp.ones(3), 0, 2, padding_value=v))
    )
    assert [y.tolist() for y in ones(9.0)] == [[[1, 1], [1, 0]], [[1, 1], [1, 9]]]
    signs = jaxpack.optimize(lambda: pack(jnp.zeros(1), 0, 2, padding_value=-0.0))()
    assert np.signbit(signs).tolist() == [[False, True]]


def test_a_splat_builds_no_array():
    jaxpr = jax.make_jaxpr(jaxpack.optimize(lambda: pack0(jnp.zeros((10**6 + 1, 10**6)), 0, 8)))()
    assert not jaxpr.consts
    assert [eqn.primitive.name for eqn in jaxpr.eqns] == ["broadcast_in_dim"]


def test_constant_limit_bounds_the_total_and_counts_a_shared_fold_once():
    other = W + 1

    def function(v):
        return [pack(w, 0, 2) * v for w in (W, W, other)]

    check(function, iota(()), remain=0, constant_limit=2 * W.nbytes)
    report = check(function, iota(()), remain=1, constant_limit=W.nbytes)
    assert "constant_limit" in report.after[0].reason
