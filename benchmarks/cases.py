"""The layouts that are timed, and their hand-written forms."""

from __future__ import annotations

import dataclasses
import math
import random
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np

import jaxpack


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    shape: tuple[int, ...]
    dtype: str
    pos: tuple[int, ...]
    tiles: tuple[int, ...]
    perm: tuple[int, ...] = ()

    @classmethod
    def self_named(
        cls,
        shape: tuple[int, ...],
        dtype: str,
        pos: tuple[int, ...],
        tiles: tuple[int, ...],
        perm: tuple[int, ...],
    ) -> Case:
        """A drawn case, whose name spells it out."""
        name = f"{dtype}{list(shape)} {pos} {tiles} {perm}".replace(", ", ",")
        return cls(name, shape, dtype, pos, tiles, perm)

    @property
    def tiling(self) -> jaxpack.Tiling:
        return jaxpack.Tiling(self.pos, self.tiles, self.perm)

    @property
    def packed_shape(self) -> tuple[int, ...]:
        return self.tiling.packed_shape(self.shape)

    @property
    def width(self) -> int:
        return jnp.dtype(self.dtype).itemsize

    @property
    def packed_bytes(self) -> int:
        return math.prod(self.packed_shape) * self.width

    @property
    def outer_order(self) -> tuple[int, ...]:
        return self.perm or tuple(range(len(self.shape)))

    def steps(self) -> tuple[list[int], list[int], list[int]]:
        """The padded shape, the split shape and the transpose that people write by hand."""
        tile = dict(zip(self.pos, self.tiles, strict=True))
        split: list[int] = []
        padded, outer = [], []
        for dim, size in enumerate(self.shape):
            count = -(-size // tile.get(dim, 1))
            padded.append(count * tile.get(dim, 1))
            outer.append(len(split))
            split += [count, tile[dim]] if dim in tile else [count]
        order = [outer[dim] for dim in self.outer_order] + [outer[dim] + 1 for dim in self.pos]
        return padded, split, order

    def pack_by_hand(self, x: Any, xp: Any = jnp) -> Any:
        padded, split, order = self.steps()
        if tuple(padded) != self.shape:
            x = xp.pad(x, [(0, full - size) for full, size in zip(padded, self.shape, strict=True)])
        return x.reshape(split).transpose(order)

    def unpack_by_hand(self, y: Any) -> Any:
        padded, _, order = self.steps()
        return y.transpose(np.argsort(order)).reshape(padded)[tuple(map(slice, self.shape))]

    def source(self) -> np.ndarray:
        """Small whole numbers, which every dtype and every peer carries exactly."""
        values = np.random.default_rng(0).integers(1, 16, self.shape, np.uint8)
        return values.astype(jnp.dtype(self.dtype))

    def batched(self, count: int) -> Case:
        """The same layout with a leading dimension of `count`."""
        pos, perm = (tuple(dim + 1 for dim in dims) for dims in (self.pos, self.outer_order))
        return Case(self.name, (count, *self.shape), self.dtype, pos, self.tiles, (0, *perm))

    def batched_to(self, size: int) -> Case:
        """Batched up to `size` bytes, if several fit."""
        count = size // self.packed_bytes
        return self.batched(count) if count > 1 else self


# From LLVM's tests, matmul libraries, oneDNN and vision models.
CORE = [
    Case("llvm_general", (129, 47, 16, 16), "float32", (1, 0), (32, 8)),
    Case("llvm_pad_like", (129, 47, 16, 16), "float32", (0, 1, 2, 3), (136, 64, 16, 16)),
    Case("llvm_not_a_pad", (129, 47, 16, 16), "float32", (0, 1), (136, 64)),
    Case("matmul_lhs", (1024, 1024), "float32", (0, 1), (16, 1)),
    Case("matmul_lhs_ragged", (1000, 1001), "float32", (0, 1), (16, 1)),
    Case("matmul_rhs", (768, 3072), "float32", (1, 0), (16, 1), (1, 0)),
    Case("vnni_bf16", (768, 3072), "bfloat16", (1, 0), (16, 2), (1, 0)),
    Case("vnni_i8", (768, 3072), "int8", (1, 0), (16, 4), (1, 0)),
    Case("i8_16x2", (1024, 1024), "int8", (0, 1), (16, 2)),
    Case("tpu_8x128", (2000, 1000), "float32", (0, 1), (8, 128)),
    Case("bf16_32x32", (1500, 1500), "bfloat16", (0, 1), (32, 32)),
    Case("nChw16c", (8, 64, 56, 56), "float32", (1,), (16,)),
    Case("nChw8c", (8, 3, 224, 224), "float32", (1,), (8,)),
    Case("OIhw16i16o", (512, 512, 3, 3), "float32", (1, 0), (16, 16)),
    Case("vit_patches_u8", (32, 224, 224, 3), "uint8", (1, 2, 3), (16, 16, 3)),
    Case("vit_patches_f32", (8, 224, 224, 3), "float32", (1, 2, 3), (16, 16, 3)),
    Case("swin_windows", (4, 60, 60, 96), "float32", (1, 2, 3), (7, 7, 96)),
    Case("space_to_depth", (8, 16, 128, 128), "float32", (2, 3), (2, 2)),
    Case("matmul_lhs_large", (4096, 4096), "float32", (0, 1), (16, 1)),
]

ALL = [
    *CORE,
    Case("panel_6", (1500, 768), "float32", (0, 1), (6, 1)),
    Case("panel_8_f64", (1000, 1000), "float64", (0, 1), (8, 1)),
    Case("panel_rhs_4_f64", (768, 1022), "float64", (1, 0), (4, 1), (1, 0)),
    Case("panel_rhs_48", (1024, 2000), "float32", (1, 0), (48, 1), (1, 0)),
    Case("panel_32_f16", (2048, 1280), "float16", (0, 1), (32, 1)),
    Case("i8mm_8x8", (2048, 2050), "int8", (0, 1), (8, 8)),
    Case("amx_64x4", (4096, 4096), "int8", (1, 0), (64, 4), (1, 0)),
    Case("vnni_ragged", (1001, 3000), "bfloat16", (1, 0), (16, 2), (1, 0)),
    Case("nChw16c_i8", (16, 96, 56, 56), "int8", (1,), (16,)),
    Case("nChw4c_rgb", (32, 3, 224, 224), "uint8", (1,), (4,)),
    Case("nhwc_to_nChw16c", (8, 56, 56, 72), "float32", (3,), (16,), (0, 3, 1, 2)),
    Case("OIhw8i8o_f16", (384, 256, 3, 3), "float16", (1, 0), (8, 8)),
    Case("OIhw16o4i_i8", (512, 512, 3, 3), "int8", (0, 1), (16, 4)),
    Case("chw_to_hwc_u8", (16, 3, 480, 640), "uint8", (1,), (3,)),
    Case("rgb_to_rgbx", (4, 720, 1280, 3), "uint8", (3,), (4,)),
    Case("dino_14_u8", (8, 518, 518, 3), "uint8", (1, 2, 3), (14, 14, 3)),
    Case("swin_4_u8", (32, 224, 224, 3), "uint8", (1, 2, 3), (4, 4, 3)),
    Case("planar_14", (16, 224, 224, 3), "bfloat16", (1, 2), (14, 14)),
    Case("clip_14_nchw", (16, 3, 224, 224), "bfloat16", (1, 2, 3), (3, 14, 14)),
    Case("latents_2x2", (8, 16, 128, 128), "bfloat16", (1, 2, 3), (16, 2, 2)),
    Case("latents_2x2_odd", (4, 16, 96, 173), "float32", (1, 2, 3), (16, 2, 2)),
    Case("paged_kv", (4000, 8, 128), "bfloat16", (0, 2), (16, 128)),
    Case("paged_kv_keys", (4096, 8, 128), "float16", (0, 2), (16, 8)),
    Case("fp8_blocks", (7168, 2048), "float8_e4m3fn", (0, 1), (128, 128)),
    Case("fp8_blocks_ragged", (1000, 4000), "float8_e4m3fn", (0, 1), (128, 128)),
    Case("mx_columns", (2048, 2048), "float8_e4m3fn", (0,), (32,)),
    Case("transpose", (2048, 2048), "float32", (), (), (1, 0)),
    Case("tiles_256mb", (8192, 16384), "bfloat16", (0, 1), (32, 32)),
    Case("small_16kb", (64, 64), "float32", (0, 1), (16, 1)),
    Case("small_ragged", (100, 100), "float32", (0, 1), (8, 8)),
    Case("small_vnni", (256, 256), "int8", (1, 0), (16, 4), (1, 0)),
    Case("one_image", (1, 224, 224, 3), "uint8", (1, 2, 3), (16, 16, 3)),
    Case("small_nChw8c", (1, 32, 56, 56), "float32", (1,), (8,)),
]


def random_cases(seed: int, least_bytes: int, most_bytes: int) -> Iterator[Case]:
    """An endless, seeded stream of layouts that nobody tuned for."""
    rng = random.Random(seed)
    while True:
        rank = rng.randint(2, 4)
        dtype = rng.choice(["uint8", "bfloat16", "float32", "float32", "float64"])
        shape = tuple(
            rng.choice([2 ** rng.randint(1, 12), int(2 ** rng.uniform(1, 12))]) for _ in range(rank)
        )
        pos = tuple(rng.sample(range(rank), rng.randint(1, min(rank, 3))))
        tiles = tuple(rng.choice([1, 2, 3, 4, 7, 8, 14, 16, 16, 32, 64, 128]) for _ in pos)
        perm = tuple(rng.sample(range(rank), rank)) if rng.random() < 0.3 else ()
        case = Case.self_named(shape, dtype, pos, tiles, perm)
        real = math.prod(shape) * case.width
        # The first test keeps shapes past jaxpack's limit from being packed.
        if real <= most_bytes and least_bytes <= case.packed_bytes <= min(3 * real, most_bytes):
            yield case
