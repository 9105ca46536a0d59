import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

from jaxpack import pack


def padding_of(dtype, value):
    return pack(np.ones(1, jnp.dtype(dtype)), 0, 2, padding_value=value)[0, 1]


class PaddingValueTest(parameterized.TestCase):
    @parameterized.parameters(
        ("int8", 300), ("int8", 0.5), ("int8", np.nan), ("int8", np.inf), ("uint8", -1),
        ("int8", np.int32(128)), ("int8", jnp.float32(1.5)), ("int32", 2**100), ("int4", 8),
        ("bool", 2), ("float32", 1j), ("float32", 1e300), ("float32", 10**400), ("float16", 1e6),
        ("float8_e4m3fn", np.inf), ("float8_e4m3fn", 1000), ("float8_e8m0fnu", 0),
        ("float4_e2m1fn", 100), ("float4_e2m1fn", np.nan), ("complex64", 1e300j),
    )  # fmt: skip
    def test_values_that_do_not_fit_are_refused(self, dtype, value):
        with pytest.raises(ValueError, match=f"padding_value .* does not fit {dtype}"):
            padding_of(dtype, value)

    @parameterized.parameters(
        ("int8", -128.0, -128), ("uint32", 2**32 - 1, 2**32 - 1), ("bool", 1, True),
        ("float32", 0.1, np.float32(0.1)), ("float32", 1e-60, 0), ("float32", 2 + 0j, 2),
        ("bfloat16", 257, 256), ("float16", -np.inf, -np.inf), ("float16", 65510, 65504),
        ("complex64", 1j, 1j), ("float32", jnp.bfloat16(3), 3), ("int8", np.array(5), 5),
    )  # fmt: skip
    def test_rounding_is_fine(self, dtype, value, expected):
        assert padding_of(dtype, value).item() == expected

    @parameterized.parameters(([0],), (np.zeros(1),), (jnp.zeros((2, 2)),))
    def test_must_be_a_scalar(self, value):
        with pytest.raises(ValueError, match="padding_value must be a scalar, got shape"):
            padding_of("float32", value)

    def test_must_be_a_number(self):
        with pytest.raises(TypeError, match="padding_value must be a number, got 'zero'"):
            padding_of("float32", "zero")

    def test_is_checked_even_if_nothing_is_padded(self):
        with pytest.raises(ValueError, match="does not fit"):
            pack(np.ones(2, np.int8), 0, 2, padding_value=300)

    def test_traced_value_is_cast(self):
        assert jax.jit(lambda value: padding_of("bfloat16", value))(3) == jnp.bfloat16(3)
