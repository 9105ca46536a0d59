"""A Swin-style stage. `optimize` keeps the activations in windows between its blocks.

uv run python examples/swin.py
"""

from __future__ import annotations

import jax
import jax.numpy as jnp
from before_and_after import show

import jaxpack

SHAPE = (4, 60, 60, 96)
WINDOWS = jaxpack.from_pattern("b (h p) (w q) c -> (b h w) (p q) c", p=7, q=7)


def layer_norm(x: jax.Array) -> jax.Array:
    x = x - x.mean(-1, keepdims=True)
    return x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5)


def block(x: jax.Array, weights: jax.Array) -> jax.Array:
    windows = WINDOWS.pack(layer_norm(x), padding_value=0)
    query, key, value = (windows @ each for each in weights)
    is_real = WINDOWS.mask((*SHAPE[:3], 1)).swapaxes(1, 2)
    scores = jnp.where(is_real, query @ key.swapaxes(1, 2) / SHAPE[-1] ** 0.5, -jnp.inf)
    return x + WINDOWS.unpack(jax.nn.softmax(scores) @ value, SHAPE)


def stage(x: jax.Array, weights: jax.Array) -> jax.Array:
    for each in weights:
        x = block(x, each)
    return x


if __name__ == "__main__":
    keys = jax.random.split(jax.random.key(0))
    show(stage, jax.random.normal(keys[0], SHAPE), jax.random.normal(keys[1], (3, 3, 96, 96)) / 10)
