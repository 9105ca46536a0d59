import functools
import re

import jax
import numpy as np
from absl.testing import parameterized

import jaxpack
from tests.checks import ops, stablehlo

LLVM_SHAPE = (129, 47, 16, 16)
PAD_LIKE = ((0, 1, 2, 3), (136, 64, 16, 16))


@parameterized.parameters("cpu", "cuda", "rocm", "tpu")
class EmittedCodeTest(parameterized.TestCase):
    def emitted(self, platform, shape, layout, strategy):
        """For pack and for unpack: each op's name and result shape, and the text."""
        tiling = jaxpack.Tiling(*layout)
        for function, operand in (
            (functools.partial(tiling.pack, padding_value=0), shape),
            (functools.partial(tiling.unpack, shape=shape), tiling.packed_shape(shape)),
        ):
            x = jax.ShapeDtypeStruct(operand, np.float32)
            text = stablehlo(functools.partial(function, strategy=strategy), x, platform=platform)
            steps = re.findall(r"stablehlo\.(\w+) .*-> tensor<([\dx]+)xf32>", text)
            assert [name for name, _ in steps] == ops(text)
            yield [" ".join(step) for step in steps], text

    def test_general_case_is_pad_reshape_transpose(self, platform):
        (pack, text), (unpack, _) = self.emitted(
            platform, LLVM_SHAPE, ((1, 0), (32, 8)), "transpose"
        )
        assert pack == ["pad 136x64x16x16", "reshape 17x8x2x32x16x16", "transpose 17x2x16x16x32x8"]
        assert "dims = [0, 2, 4, 5, 3, 1]" in text
        assert unpack == ["transpose 17x8x2x32x16x16", "reshape 136x64x16x16", "slice 129x47x16x16"]

    def test_pad_like_case_takes_the_shortcut(self, platform):
        for strategy in ("update_slice", "portable", *["auto"] * (platform != "cpu")):
            (pack, text), (unpack, _) = self.emitted(platform, LLVM_SHAPE, PAD_LIKE, strategy)
            assert pack[0] == "pad 136x64x16x16"
            assert pack[-1] == "dynamic_update_slice 1x1x1x1x136x64x16x16"
            assert "transpose" not in ops(text)
            assert unpack == ["reshape 136x64x16x16", "slice 129x47x16x16"]

    def test_tiling_only_the_padded_dimensions_is_no_pad(self, platform):
        (pack, text), _ = self.emitted(platform, LLVM_SHAPE, ((0, 1), (136, 64)), "portable")
        assert pack[-1] == "transpose 1x1x16x16x136x64"
        assert "dynamic_update_slice" not in text

    def test_outer_permutation_without_padding(self, platform):
        (pack, _), (unpack, _) = self.emitted(
            platform, (32, 8, 16), ((2, 1), (16, 2), (0, 2, 1)), "transpose"
        )
        assert pack == ["reshape 32x4x2x1x16", "transpose 32x1x4x16x2"]
        assert unpack == ["transpose 32x4x2x1x16", "reshape 32x8x16"]

    def test_nothing_moved_is_one_reshape(self, platform):
        (pack, _), (unpack, _) = self.emitted(platform, (4, 6), ((0, 1), (1, 3)), "portable")
        assert (pack, unpack) == (["reshape 4x2x1x3"], ["reshape 4x6"])

    def test_portable_merges_dimensions_that_lengthen_the_run(self, platform):
        (pack, _), _ = self.emitted(platform, (2, 32, 32, 3), ((1, 2, 3), (16, 16, 3)), "portable")
        if platform == "cuda":  # There, merging is up to 8 times slower.
            assert pack == ["reshape 2x2x16x2x16x1x3", "transpose 2x2x2x1x16x16x3"]
        else:
            assert pack[:2] == ["reshape 4x16x2x48", "transpose 4x2x16x48"]
