import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

import jaxpack
from tests.checks import primitives
from tests.layouts import RAGGED
from tests.oracle import iota

TILING = jaxpack.Tiling(*RAGGED.layout)
X, Y = iota(RAGGED.shape), iota(RAGGED.packed_shape)


def pack(x):
    return TILING.pack(x, padding_value=0)


def unpack(y):
    return TILING.unpack(y, RAGGED.shape)


class JaxprTest(parameterized.TestCase):
    def test_each_is_one_equation(self):
        assert [eqn.primitive for eqn in jax.make_jaxpr(pack)(X).eqns] == [jaxpack.pack_p]
        assert [eqn.primitive for eqn in jax.make_jaxpr(unpack)(Y).eqns] == [jaxpack.unpack_p]

    def test_a_closed_over_array_is_one_equation_too(self):
        x = jnp.asarray(X)
        assert primitives(lambda: pack(x)) == ["pack"]

    def test_parameters_are_readable(self):
        assert "layout=a=5:(a0=3 a1=2) b=7:(b0=3 b1=3) -> b0 a0 b1 a1" in str(
            jax.make_jaxpr(pack)(X)
        )

    def test_each_transposes_to_the_other(self):
        assert primitives(jax.linear_transpose(pack, X), Y) == ["unpack"]
        assert primitives(jax.linear_transpose(unpack, Y), X) == ["pack"]

    @parameterized.parameters(range(3))
    def test_vmap_of_pack_is_one_equation(self, axis):
        assert primitives(jax.vmap(pack, axis), np.stack([X, X], axis)) == ["pack"]

    @parameterized.parameters(range(5))
    def test_vmap_of_unpack_is_one_equation(self, axis):
        assert primitives(jax.vmap(unpack, axis), np.stack([Y, Y], axis)) == ["unpack"]

    def test_binding_another_shape_is_refused(self):
        params = jax.make_jaxpr(pack)(X).eqns[0].params
        with pytest.raises(TypeError, match="do not fit the layout"):
            jaxpack.pack_p.bind(X[1:], np.float32(0), **params)
        with pytest.raises(TypeError, match="does not fit the layout"):
            jaxpack.unpack_p.bind(Y[1:], **params)

    def test_gradient_in_the_padding_value_is_exact_beside_huge_cotangents(self):
        weights = RAGGED.pack(np.full(RAGGED.shape, 1e30, np.float32), 1)
        gradient = jax.grad(lambda v: jnp.sum(TILING.pack(X, padding_value=v) * weights))(0.0)
        assert gradient == Y.size - X.size
