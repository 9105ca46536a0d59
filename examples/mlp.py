"""An MLP that reads its weights in packed panels. `optimize` packs them once, not per call.

uv run python examples/mlp.py
"""

from __future__ import annotations

import jax
from before_and_after import show

import jaxpack

PANELS = jaxpack.from_pattern("k (n p) -> n k p", p=256)
WEIGHTS = [
    jax.random.normal(jax.random.key(seed), shape) / shape[0] ** 0.5
    for seed, shape in enumerate([(768, 3000), (3000, 760)])
]


def mlp(x: jax.Array) -> jax.Array:
    for weights in WEIGHTS:
        panels = PANELS.pack(weights, padding_value=0)
        products = jax.vmap(x.dot)(panels)
        x = jax.nn.gelu(PANELS.unpack(products, (len(x), weights.shape[1])))
    return x


if __name__ == "__main__":
    show(mlp, jax.random.normal(jax.random.key(2), (8, 768)))
