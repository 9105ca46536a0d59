import re
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from absl.testing import parameterized

import jaxpack
from jaxpack.lowering import native
from jaxpack.lowering.cpu import Cpu
from tests.checks import native_calls, stablehlo
from tests.layouts import needs_native
from tests.lowering.kernel_cases import OLDER, STREAMING, without_lists

SHAPE, TILING = (1000, 1001), jaxpack.Tiling((0, 1), (16, 16))
X = jax.ShapeDtypeStruct(SHAPE, np.float32)
Y = jax.ShapeDtypeStruct(TILING.packed_shape(SHAPE), np.float32)


def pack(x, strategy=None):
    return TILING.pack(x, padding_value=0, strategy=strategy)


def unpack(y):
    return TILING.unpack(y, SHAPE)


@needs_native
class AutoTest(parameterized.TestCase):
    def test_large_arrays_get_the_kernel_and_no_temporary(self):
        for function, operand in ((pack, X), (unpack, Y)):
            assert native_calls(function, operand) == 1
            assert (
                jax.jit(function).lower(operand).compile().memory_analysis().temp_size_in_bytes == 0
            )

    @mock.patch.object(native, "cpu", Cpu)
    @without_lists()  # With them, the kernel wins at both sizes.
    def test_beyond_the_l2_cache_xla_is_not_trusted_to_outrun_a_copy_of_wide_elements(self):
        def calls(rows):
            x = np.zeros((rows, 128), np.float64)
            with jax.enable_x64(True):
                return native_calls(lambda x: jaxpack.pack(x, (0, 1), (2, 3), padding_value=0), x)

        assert (calls(384), calls(2048)) == (0, 1)

    @parameterized.named_parameters(
        ("small", (64, 64), ((0, 1), (16, 16)), "too small"),
        ("reshape", (512, 512), (1, 16), "nothing moves"),
        ("in_cache", (128, 256), (0, 8), "within the cache"),
        ("pad_in_cache", (128, 256), (1, 100), "within the cache"),
        ("tiny_blocks", (512, 64, 6), ((0, 1), (2, 7)), "too short and scattered"),
    )
    @mock.patch.object(native, "cpu", Cpu)
    def test_xla_is_used_where_it_is_faster(self, shape, layout, reason):
        tiling = jaxpack.Tiling(*layout)
        assert reason in str(tiling.explain(shape))
        assert not native_calls(
            lambda x: tiling.pack(x, padding_value=0), np.zeros(shape, np.float32)
        )

    @parameterized.parameters((512, 0), (16384, 1))
    @mock.patch.object(native, "cpu", Cpu)
    def test_short_runs_get_the_kernel_once_they_outgrow_the_l3_cache(self, rows, calls):
        x = jax.ShapeDtypeStruct((rows, 64, 6), np.float32)
        assert native_calls(lambda x: jaxpack.pack(x, (0, 1), (2, 7), padding_value=0), x) == calls

    @parameterized.named_parameters(
        ("wide_pad_in_short_runs", (128, 256), np.float32, (1, 7), 1),
        ("wide_reshape_with_an_inner_axis_of_1", (128, 250), np.float32, (1, 1), 1),
        ("wide_pad_in_long_runs", (128, 250), np.float32, (1, 64), 0),
        ("narrow_pad_in_short_runs", (512, 250), np.uint8, (1, 32), 1),
        ("narrow_pad_in_long_runs", (512, 250), np.uint8, (1, 64), 0),
        ("the_same_beyond_the_cache", (2048, 250), np.uint8, (1, 64), 1),
        ("ragged_interleave", (231, 128), np.uint8, (0, 8), 0),
        ("longer_ragged_interleave", (431, 128), np.uint8, (0, 8), 1),
        ("exact_interleave", (232, 128), np.uint8, (0, 8), 1),
        ("ragged_tiles_of_long_runs", (61, 1024), np.float16, ((0, 1), (14, 128)), 0),
        ("ragged_tiles_of_shorter_runs", (61, 1024), np.float16, ((0, 1), (14, 64)), 1),
        ("tiles_of_ragged_long_runs", (61, 1000), np.float16, ((0, 1), (14, 128)), 1),
        ("exact_tiles_of_long_runs", (56, 1024), np.float16, ((0, 1), (14, 128)), 1),
        ("the_same_of_8_bit_floats", (56, 1024), jnp.float8_e5m2, ((0, 1), (14, 128)), 0),
        ("those_when_ragged", (61, 1024), jnp.float8_e5m2, ((0, 1), (14, 128)), 1),
    )
    @mock.patch.object(native, "cpu", lambda: Cpu(narrowest_permute=1))
    def test_in_the_cache_the_kernel_replaces_only_slow_loops(self, shape, dtype, layout, calls):
        x = jax.ShapeDtypeStruct(shape, dtype)
        assert native_calls(lambda x: jaxpack.pack(x, *layout, padding_value=0), x) == calls

    @parameterized.named_parameters(
        ("empty", (0, 0), np.uint8, (16, 4), (0, 0)),
        ("tiny", (64, 128), np.uint8, (16, 4), (0, 0)),
        ("narrow", (96, 128), np.uint8, (16, 4), (1, 1)),
        ("words", (128, 256), np.float32, (16, 16), (0, 0)),
        ("ragged_words", (127, 256), np.float32, (16, 1), (0, 1)),
        ("short_runs_of_words", (128, 256), np.float32, (2, 2), (0, 1)),
    )
    def test_zen_5_calls_the_kernel_for_more_small_arrays(self, shape, dtype, tiles, calls):
        def calls_on(cpu):
            tiling = jaxpack.Tiling((0, 1), tiles)
            x, y = np.zeros(shape, dtype), np.zeros(tiling.packed_shape(shape), dtype)
            jax.clear_caches()
            with mock.patch.object(native, "cpu", lambda: cpu):
                packs = native_calls(lambda x: tiling.pack(x, padding_value=0), x)
                return packs, native_calls(lambda y: tiling.unpack(y, shape), y)

        assert (calls_on(STREAMING), calls_on(OLDER)) == (calls, (0, 0))

    @parameterized.named_parameters(
        ("producer", lambda x: pack(x * 2), X),
        ("user", lambda x: jax.nn.relu(pack(x)), X),
        ("user_outside_a_call", lambda x: jax.jit(pack)(x).reshape(-1) + 1, X),
        ("producer_outside_a_call", lambda x: jax.jit(pack)(jnp.sin(x)), X),
        ("slices_of_a_scan", lambda x: jax.lax.map(pack, jnp.stack([x, x])), X),
        ("reduction", lambda x: pack(x).sum(0), X),
        ("inverse", lambda y: pack(unpack(y)), Y),
        ("inverse_past_elementwise_ops", lambda y: pack(jax.nn.relu(unpack(y) + 1)), Y),
        (
            "matmul_that_transposes_again",
            lambda x: jnp.einsum("abij,bj->ai", pack(x), jnp.ones((63, 16))),
            X,
        ),
    )
    def test_a_neighbour_that_xla_fuses_keeps_the_kernel_out(self, function, operand):
        assert native_calls(function, operand) == 0

    @parameterized.named_parameters(
        ("matmul", lambda x: pack(x).reshape(-1, 256) @ jnp.ones((256, 8)), X),
        (
            "wide_cast",
            lambda x: pack(x).reshape(-1, 256).astype(np.float32) + 1,
            jax.ShapeDtypeStruct(SHAPE, np.uint8),
        ),
        (
            "scan_carry",
            lambda x: jax.lax.scan(
                lambda x, _: (jaxpack.pack(x, 0, 8).reshape(SHAPE), None), x, length=2
            )[0],
            X,
        ),
    )
    def test_other_neighbours_do_not(self, function, operand):
        assert native_calls(function, operand) == 1

    @mock.patch.object(native, "cpu", Cpu)
    def test_without_masks_a_narrow_pad_in_long_runs_gets_the_kernel(self):
        x = jax.ShapeDtypeStruct((512, 251), np.uint8)
        assert native_calls(lambda x: jaxpack.pack(x, 1, 64, padding_value=0), x) == 1

    @parameterized.named_parameters(
        ("streamed", (2048, 2048), np.float64), ("two_words", (512, 512), np.complex128)
    )
    @mock.patch.object(native, "cpu", lambda: Cpu(narrowest_permute=1))
    def test_transposes_of_wide_elements_get_the_kernel(self, shape, dtype):
        with jax.enable_x64(True):
            operand = jax.ShapeDtypeStruct(shape, dtype)
            assert native_calls(lambda x: jaxpack.pack(x, (), (), (1, 0)), operand) == 1

    def test_a_lone_pad_gets_the_kernel(self):
        assert native_calls(lambda x: jaxpack.pack(x, 1, 16, padding_value=0), X) == 1

    @parameterized.parameters((1, 7), ((0, 1), (1, 7)))
    def test_a_reshape_gets_the_kernel_only_where_xla_would_copy_it(self, dims, tiles):
        def reshape(x):
            return jaxpack.pack(x, dims, tiles)

        assert native_calls(reshape, X) == 1
        assert native_calls(lambda x: reshape(jnp.sort(x)), X) == 0
        assert native_calls(lambda x: jnp.sort(reshape(x)), X) == 0

    def test_a_small_reshape_must_also_add_an_inner_axis_of_size_1(self):
        x = jax.ShapeDtypeStruct((1024, 1024), np.uint8)
        assert native_calls(lambda x: jaxpack.pack(x, (0, 1), (1, 8)), x) == 1
        assert native_calls(lambda x: jaxpack.pack(x, 1, 8), x) == 0

    @parameterized.named_parameters(("same_shape", SHAPE), ("new_shape", (1000, 143, 7)))
    def test_a_reshape_of_a_donated_array_keeps_its_memory(self, shape):
        x = jnp.ones(SHAPE)
        address = x.unsafe_buffer_pointer()
        reshape = jax.jit(lambda x: jaxpack.pack(x, 1, 7).reshape(shape), donate_argnums=0)
        compiled = reshape.lower(x).compile()
        assert not re.search(r"custom-call|copy\(|fusion\(", compiled.as_text())
        assert compiled(x).unsafe_buffer_pointer() == address

    def test_a_constant_is_left_to_xla_exactly_where_xla_can_fold_it(self):
        weights = jnp.asarray(np.random.default_rng(0).random(SHAPE, np.float32))
        text = stablehlo(lambda: pack(weights))
        is_embedded = "@main()" in text
        assert ("jaxpack_copy" in text) != is_embedded

    @parameterized.parameters(16, 128)
    def test_a_padded_vector_is_stored_before_it_is_broadcast(self, tile):
        def function(v):
            return jaxpack.pack(v, 0, tile, padding_value=0) * jnp.ones((64, 1, 1))

        v = np.arange(1001, dtype=np.float32)
        assert native_calls(function, v) == 1
        np.testing.assert_array_equal(jax.jit(function)(v)[9].ravel(), np.pad(v, (0, -1001 % tile)))

    def test_default_strategy_is_part_of_the_jit_cache_key(self):
        jitted = jax.jit(pack)
        with jaxpack.default_strategy("portable"):
            assert "jaxpack_copy" not in jitted.lower(X).as_text()
            assert native_calls(lambda x: pack(x, "native"), X) == 1
        assert "jaxpack_copy" in jitted.lower(X).as_text()


@pytest.mark.parametrize("platform", ["cuda", "rocm", "tpu"])
def test_the_kernel_never_reaches_an_accelerator(platform):
    assert "custom_call" not in stablehlo(pack, X, platform=platform)
    with pytest.raises(ValueError, match=f"^pack: strategy 'native' .* the platform is {platform}"):
        stablehlo(lambda x: pack(x, "native"), X, platform=platform)


def test_without_the_library_auto_is_portable_and_native_says_why(monkeypatch):
    monkeypatch.setattr(native, "_library", lambda: "no kernel here")
    assert not jaxpack.native_available()
    assert "custom_call" not in stablehlo(lambda x: pack(x), X, platform="cpu")
    with pytest.raises(ValueError, match="cannot be used: no kernel here"):
        stablehlo(lambda x: pack(x, "native"), X, platform="cpu")
