"""The kinds of layout in `cases.py`, at sizes, tiles and dtypes that are drawn at random."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from typing import TypeAlias

import jax.numpy as jnp

from benchmarks.cases import Case

_Dims: TypeAlias = tuple[int, ...]
_Drawn: TypeAlias = tuple[_Dims, _Dims, _Dims, _Dims]  # Shape, tiled axes, tiles, outer order.

_DTYPES = ("int8", "float8_e4m3fn", "bfloat16", "float16", "float32", "float32", "float64")
_FEATURES = (256, 384, 512, 640, 768, 1024, 1152, 1280, 1536, 2048, 2560, 3072, 4096, 5120, 11008)
_CHANNELS = (16, 24, 32, 48, 64, 80, 96, 128, 160, 192, 256, 320, 384, 512, 1024)
_PICTURES = ((224, 224), (256, 256), (299, 299), (336, 336), (384, 384), (518, 518), (480, 640))


def _matrix(rng: random.Random) -> _Dims:
    return tuple(rng.choice([*rng.sample(_FEATURES, 2), rng.randint(200, 5000)]) for _ in "mn")


def _batch(rng: random.Random) -> int:
    return rng.choice([1, 2, 4, 6, 8, 16, 32, 64])


def _operand(rng: random.Random, height: int, depth: int) -> _Drawn:
    """Either side of a matmul."""
    if rng.random() < 0.5:
        return _matrix(rng), (0, 1), (height, depth), ()
    return _matrix(rng), (1, 0), (height, depth), (1, 0)


def _panel(rng: random.Random, width: int) -> _Drawn:
    return _operand(rng, rng.choice([4, 6, 8, 12, 14, 16, 24, 32, 48, 64]), 1)


def _vnni(rng: random.Random, width: int) -> _Drawn:
    return _operand(rng, rng.choice([4, 8, 16, 32, 64]), max(2, rng.choice([4, 4, 8]) // width))


def _blocks(rng: random.Random, width: int) -> _Drawn:
    side = rng.choice([4, 8, 16, 32, 64, 128])
    return _matrix(rng), (0, 1), rng.choice([(side, side), (side, side), (8, 128), (32, 1)]), ()


def _activations(rng: random.Random, width: int) -> _Drawn:
    channels, side = rng.choice(_CHANNELS), rng.choice([7, 13, 14, 17, 28, 32, 35, 56, 64, 112])
    tile = (rng.choice([4, 8, 16, 16, 32]),)
    if rng.random() < 0.3:
        return (_batch(rng), side, side, channels), (3,), tile, (0, 3, 1, 2)
    return (_batch(rng), channels, side, side), (1,), tile, ()


def _weights(rng: random.Random, width: int) -> _Drawn:
    side, tiles = rng.choice([1, 3, 3, 3, 5, 7]), rng.choice([(4, 4), (8, 8), (16, 16), (16, 4)])
    return (*rng.choices(_CHANNELS, k=2), side, side), rng.choice([(0, 1), (1, 0)]), tiles, ()


def _patches(rng: random.Random, width: int) -> _Drawn:
    side, batch, picture = (
        rng.choice([4, 8, 14, 14, 16, 16, 32]),
        _batch(rng),
        rng.choice(_PICTURES),
    )
    if rng.random() < 0.5:
        return (batch, *picture, 3), (1, 2, 3), (side, side, 3), ()
    return (batch, 3, *picture), (1, 2, 3), (3, side, side), ()


def _latents(rng: random.Random, width: int) -> _Drawn:
    channels, sides = rng.choice([4, 8, 16, 32]), rng.choices([45, 60, 64, 90, 96, 104, 128], k=2)
    tiled = rng.choice([((1, 2, 3), (channels, 2, 2)), ((2, 3), (2, 2))])
    return (_batch(rng), channels, *sides), *tiled, ()


def _windows(rng: random.Random, width: int) -> _Drawn:
    side, window, channels = rng.randint(14, 96), rng.choice([7, 8, 12]), rng.choice(_CHANNELS)
    return (_batch(rng), side, side, channels), (1, 2, 3), (window, window, channels), ()


def _pages(rng: random.Random, width: int) -> _Drawn:
    tokens = rng.choice([2 ** rng.randint(9, 14), rng.randint(500, 16000)])
    heads, head = rng.choice([2, 4, 8, 12, 32]), rng.choice([64, 80, 96, 128, 256])
    return (
        (tokens, heads, head),
        (0, 2),
        (rng.choice([8, 16, 32]), rng.choice([head, 16 // width])),
        (),
    )


_FAMILIES: tuple[Callable[[random.Random, int], _Drawn], ...] = (
    *(_panel, _panel, _vnni, _vnni, _blocks, _blocks),
    *(_activations, _weights, _patches, _latents, _windows, _pages),
)


def real_cases(seed: int, least_bytes: int, most_bytes: int) -> Iterator[Case]:
    """An endless, seeded stream of layouts that models use."""
    rng = random.Random(seed)
    while True:
        dtype = rng.choice(_DTYPES)
        shape, pos, tiles, perm = rng.choice(_FAMILIES)(rng, jnp.dtype(dtype).itemsize)
        case = Case.self_named(shape, dtype, pos, tiles, perm)
        if least_bytes <= case.packed_bytes <= most_bytes:
            yield case
