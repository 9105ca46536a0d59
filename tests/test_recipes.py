"""Each recipe of the manual, against a reference that does not use jaxpack."""

import jax
import numpy as np
import pytest

from tests.checks import assert_same_bits
from tests.oracle import Spec, iota
from tests.pages import recipe

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.normal(size=shape).astype(np.float32)


def test_vit_patches_equal_the_convolution():
    images, kernel = normal(2, 32, 48, 3), normal(16, 16, 3, 5)
    expected = jax.lax.conv_general_dilated(
        images, kernel, (16, 16), "VALID", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    np.testing.assert_allclose(
        recipe("ViT patches")["embed"](images, kernel), expected.reshape(2, 6, 5), atol=1e-3
    )


def test_swin_windows_attend_to_their_real_tokens_only():
    x = normal(2, 9, 10, 4)
    expected = np.empty_like(x)
    for b, h, w in np.ndindex(2, 2, 2):
        window = x[b, 7 * h : 7 * h + 7, 7 * w : 7 * w + 7]
        tokens = window.reshape(-1, 4)
        weights = np.exp(tokens @ tokens.T)
        attended = weights / weights.sum(1, keepdims=True) @ tokens
        expected[b, 7 * h : 7 * h + 7, 7 * w : 7 * w + 7] = attended.reshape(window.shape)
    np.testing.assert_allclose(recipe("Swin windows")["attend"](x), expected, atol=1e-4)


def test_space_to_depth_in_both_orders():
    names, x = recipe("Space to depth"), iota((1, 4, 6, 3))
    tensorflow = np.asarray(names["tensorflow"].pack(x))
    pytorch = np.asarray(names["pytorch"].pack(x.transpose(0, 3, 1, 2)))
    for _, h, w, c in np.ndindex(x.shape):
        assert tensorflow[0, h // 2, w // 2, (h % 2 * 2 + w % 2) * 3 + c] == x[0, h, w, c]
        assert pytorch[0, c * 4 + h % 2 * 2 + w % 2, h // 2, w // 2] == x[0, h, w, c]


def test_latents_of_odd_width():
    names = recipe("Diffusion latents")
    padded = np.pad(names["latents"], [(0, 0)] * 3 + [(0, 1)])
    expected = (
        padded.reshape(1, 16, 48, 2, 87, 2).transpose(0, 2, 4, 1, 3, 5).reshape(1, 48 * 87, 64)
    )
    assert_same_bits(names["tokens"], expected)
    assert_same_bits(names["back"], names["latents"])


def test_paged_cache_takes_one_token():
    names, keys, token = recipe("A paged KV cache"), normal(1000, 8, 64), normal(8, 64)
    cache = names["write"](names["pages"].pack(keys, padding_value=0), 995, token)
    keys[995] = token
    assert_same_bits(
        cache, np.pad(keys, [(0, 8), (0, 0), (0, 0)]).reshape(63, 16, 8, 64).transpose(0, 2, 1, 3)
    )


def test_mx_blocks_share_a_power_of_two():
    x = normal(3, 70)
    values, scales = recipe("MX blocks")["quantize"](x)
    for row, block in np.ndindex(3, 3):
        part = x[row, 32 * block :][:32]
        scale = np.float32(2.0 ** (np.floor(np.log2(abs(part).max())) - 8))
        assert float(scales[row, block]) == scale
        assert_same_bits(
            values[row, block, : len(part)], np.clip(part / scale, -448, 448).astype(values.dtype)
        )


def test_fp8_blocks_on_1000_rows():
    w = normal(1000, 256)
    values, scales = recipe("FP8 blocks")["quantize"](w)
    assert scales.shape == (8, 2)
    for i, j in np.ndindex(8, 2):
        block = np.s_[128 * i : 128 * i + 128, 128 * j : 128 * j + 128]
        np.testing.assert_allclose(scales[i, j], abs(w[block]).max() / 448, rtol=1e-6)
        np.testing.assert_allclose(
            np.float32(values[block]) * scales[i, j], w[block], rtol=1 / 15, atol=1e-4
        )


def test_amx_weights():
    w = RNG.integers(1, 128, (70, 130), np.int8)
    packed = np.asarray(recipe("AMX int8 weights")["amx"].pack(w, padding_value=0))
    k, n = np.indices(w.shape)
    assert_same_bits(packed[n // 64, k // 64, k % 64 // 4, n % 64, k % 4], w)
    assert np.count_nonzero(packed) == w.size


def test_pallas_blocks():
    x = normal(20, 200)
    assert_same_bits(recipe("Pre-tiling for Pallas")["double"](x), 2 * x)


def test_cublas_scale_swizzle():
    x = iota((130, 5), np.int32)
    y = np.asarray(recipe("The scale swizzle")["swizzle"].pack(x, padding_value=0))
    assert (y.shape, y[:9].tolist(), np.sum(y == 0)) == (
        (2048,),
        [1, 2, 3, 4, 161, 162, 163, 164, 321],
        1398,
    )
    row, column = np.indices(x.shape)
    offsets = (
        (row // 128 * 2 + column // 4) * 512 + row % 32 * 16 + row % 128 // 32 * 4 + column % 4
    )
    assert_same_bits(y[offsets], x)


def test_flax_model_trains_as_its_plain_twin_and_reloads(tmp_path, monkeypatch):
    pytest.importorskip("flax")
    pytest.importorskip("optax")
    monkeypatch.chdir(tmp_path)
    names = recipe("A Flax model")
    x, target = np.asarray(names["x"]), np.asarray(names["target"])
    w = Spec((20, 10), (1, 0), (16, 2), (1, 0)).unpack(names["start"]["params"]["packed"])
    for _ in range(20):
        w = w - 0.1 * 2 * x.T @ (x @ w - target) / target.size
    np.testing.assert_allclose(names["restored"].apply(names["params"], x), x @ w, atol=1e-4)
    assert names["restored"].tiling == names["model"].tiling
