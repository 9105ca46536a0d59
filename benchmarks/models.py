"""Times whole models, forward and backward: hand-written, with jaxpack, and optimised."""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

import jaxpack
from benchmarks import machine
from benchmarks.cases import Case, random_cases
from jaxpack._cli.timing import interleaved, jitted_call

_ONLY = flags.DEFINE_string("only", "", "Run the models whose name holds this.")
_ROUNDS = flags.DEFINE_integer("rounds", 21, "The fewest timing rounds.", lower_bound=1)
_RANDOM = flags.DEFINE_integer("random", 0, "Time reductions on this many random layouts instead.")
_SEED = flags.DEFINE_integer("seed", 0, "Seeds those layouts.")

_SECONDS_EACH = 3

_Op = Callable[[jax.Array], jax.Array]


class Model(NamedTuple):
    name: str
    case: Case
    function: Callable[..., jax.Array]  # Of pack, unpack and the arguments.
    shapes: Sequence[tuple[int, ...]]  # The first argument has the case's dtype.


def between_elementwise(pack: _Op, unpack: _Op, x: jax.Array) -> jax.Array:
    return jax.nn.relu(pack(x * 2 + 1)) * 3


def before_matmul(pack: _Op, unpack: _Op, a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.einsum("mk,nkjl->mnjl", a, pack(b))


def after_unpack(pack: _Op, unpack: _Op, y: jax.Array) -> jax.Array:
    return pack(unpack(y))


def unpack_then_bias(pack: _Op, unpack: _Op, y: jax.Array, bias: jax.Array) -> jax.Array:
    return jax.nn.relu(unpack(y) + bias)


def in_scan(pack: _Op, unpack: _Op, x: jax.Array, scales: jax.Array) -> jax.Array:
    return jax.lax.scan(lambda x, scale: (unpack(jnp.tanh(pack(x) * scale)), None), x, scales)[0]


def vit_embedding(pack: _Op, unpack: _Op, images: jax.Array, weights: jax.Array) -> jax.Array:
    patches = pack(images).reshape(len(images), 196, 768)
    return (patches.astype(np.float32) / 127.5 - 1) @ weights


def swin_attention(pack: _Op, unpack: _Op, x: jax.Array, qkv: jax.Array) -> jax.Array:
    windows = pack(x)
    q, k, v = jnp.split(windows.reshape(-1, 49, 96) @ qkv, 3, axis=-1)
    attended = jax.nn.softmax(q @ k.swapaxes(1, 2) / 96) @ v
    return x + unpack(attended.reshape(windows.shape))


def layer_norm(pack: _Op, unpack: _Op, y: jax.Array, scale: jax.Array) -> jax.Array:
    x = unpack(y)
    x = x - x.mean(-1, keepdims=True)
    return pack(x * jax.lax.rsqrt((x * x).mean(-1, keepdims=True) + 1e-5) * scale)


def softmax(pack: _Op, unpack: _Op, y: jax.Array, scale: jax.Array) -> jax.Array:
    return pack(jax.nn.softmax(unpack(y) * scale))


def eight_layers(
    pack: _Op, unpack: _Op, y: jax.Array, scales: jax.Array, biases: jax.Array
) -> jax.Array:
    for scale, bias in zip(scales, biases, strict=True):
        y = pack(jax.nn.relu(unpack(y) * scale + bias))
    return y


def models() -> Iterator[Model]:
    ragged = [
        Case(f"{t[0]}x{t[1]}", (1000, 1001), "float32", (0, 1), t)
        for t in ((16, 1), (16, 16), (8, 128))
    ]
    exact = Case("16x16 exact", (1024, 1024), "float32", (0, 1), (16, 16))
    panel = Case("16x1", (768, 3072), "float32", (1, 0), (16, 1), (1, 0))
    vit = Case("uint8", (8, 224, 224, 3), "uint8", (1, 2, 3), (16, 16, 3))
    swin = Case("7x7", (4, 60, 60, 96), "float32", (1, 2, 3), (7, 7, 96))

    def model(function: Callable[..., Any], case: Case, *shapes: tuple[int, ...]) -> Model:
        return Model(f"{function.__name__} {case.name}", case, function, shapes)

    for case in (ragged[0], exact):
        yield model(between_elementwise, case, case.shape)
        yield model(after_unpack, case, case.packed_shape)
        yield model(unpack_then_bias, case, case.packed_shape, case.shape[1:])
        yield model(in_scan, case, case.shape, (4,))
        yield model(layer_norm, case, case.packed_shape, case.shape[1:])
    yield model(softmax, exact, exact.packed_shape, exact.shape[1:])
    for tiles in ((8, 8), (16, 2)):
        case = Case(f"{tiles[0]}x{tiles[1]} exact", exact.shape, "float32", (0, 1), tiles)
        for function in (softmax, layer_norm):
            yield model(function, case, case.packed_shape, case.shape[1:])
    yield model(before_matmul, panel, (64, 768), panel.shape)
    yield model(vit_embedding, vit, vit.shape, (768, 768))
    yield model(swin_attention, swin, swin.shape, (96, 288))
    for case in ragged:
        yield model(eight_layers, case, case.packed_shape, (8, 1001), (8, 1001))


def random_models(seed: int, count: int) -> Iterator[Model]:
    cases = (case for case in random_cases(seed, 1 << 20, 6 << 20) if case.dtype == "float32")
    for case, function in itertools.product(itertools.islice(cases, count), (layer_norm, softmax)):
        shapes = case.packed_shape, case.shape[-1:]
        yield Model(f"{function.__name__} {case.name}", case, function, shapes)


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    print(machine.describe(), "\nTime over the hand-written model:\n")
    print("| model | forward | optimised | backward | optimised |\n|---|---|---|---|---|")
    rows = []
    for model in random_models(_SEED.value, _RANDOM.value) if _RANDOM.value else models():
        if _ONLY.value in model.name:
            rows.append(list(_measure(model, 0 if _RANDOM.value else _SECONDS_EACH)))
            _print_row(model.name, rows[-1])
    for name, summarise in (("geometric mean", statistics.geometric_mean), ("worst", max)):
        _print_row(name, [summarise(column) for column in zip(*rows, strict=True)])


def _print_row(name: str, ratios: Sequence[float]) -> None:
    print(f"| {name} | {' | '.join(f'{ratio:.2f}' for ratio in ratios)} |", flush=True)


def _measure(model: Model, fewest_seconds: float) -> Iterator[float]:
    case, rng = model.case, np.random.default_rng(0)
    args = [jnp.asarray(rng.uniform(-1, 1, shape), np.float32) for shape in model.shapes]
    if case.dtype == "uint8":
        args[0] = (args[0] * 127 + 128).astype(np.uint8)
    with_jaxpack = functools.partial(
        model.function,
        functools.partial(case.tiling.pack, padding_value=0),
        functools.partial(case.tiling.unpack, shape=case.shape),
    )
    forward: dict[str, Callable[..., Any]] = {
        "hand": functools.partial(model.function, case.pack_by_hand, case.unpack_by_hand),
        "jaxpack": with_jaxpack,
        "optimised": jaxpack.optimize(with_jaxpack),
    }
    floats = [i for i, arg in enumerate(args) if arg.dtype == np.float32]
    backward = {name: jax.grad(functools.partial(_loss, f), floats) for name, f in forward.items()}
    for functions in (forward, backward):
        calls = {name: jitted_call(function, *args) for name, function in functions.items()}
        expected, *others = (jax.tree.leaves(call()) for call in calls.values())
        for results in others:
            for got, want in zip(results, expected, strict=True):
                np.testing.assert_allclose(got, want, atol=1e-2 * float(abs(want).max()))
        # The targets are a few percent, so quick models get more rounds.
        one_round = 2 * sum(interleaved(calls, 1).values())
        seconds = interleaved(calls, max(_ROUNDS.value, int(fewest_seconds / one_round)))
        yield from (seconds[name] / seconds["hand"] for name in ("jaxpack", "optimised"))


def _loss(function: Callable[..., jax.Array], *args: jax.Array) -> jax.Array:
    return jnp.sum(function(*args) ** 2)


if __name__ == "__main__":
    app.run(main)
