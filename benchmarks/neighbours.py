"""Times one layout change beside one other op, on seeded random layouts."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from benchmarks import machine
from benchmarks.cases import Case, random_cases
from benchmarks.families import real_cases
from jaxpack._cli.timing import interleaved, jitted_call

_SEED = flags.DEFINE_integer("seed", 0, "Seeds the layouts.")
_COUNT = flags.DEFINE_integer("count", 100, "How many layouts.", lower_bound=1)
_REAL = flags.DEFINE_bool("real", False, "Draw only the kinds of layout that models use.")
_ROUNDS = flags.DEFINE_integer("rounds", 11, "Timing rounds.", lower_bound=1)

_LOSS = 1.1


class Pair(NamedTuple):
    name: str
    function: Callable[..., jax.Array]  # Of the layout change and its operand.
    dtype: Any  # The operand's.


def pairs(case: Case) -> Iterator[Pair]:
    dtype, tile = case.dtype, math.prod(case.tiles)
    yield Pair("after elementwise", lambda change, x: change(x * 2 + 1), dtype)
    yield Pair("before elementwise", lambda change, x: jnp.maximum(change(x) + 1, 3), dtype)
    yield Pair("before a square", lambda change, x: jnp.square(change(x)), dtype)  # No broadcast.
    yield Pair("before a sum", lambda change, x: change(x).sum(-1), dtype)

    def rows(y: jax.Array) -> jax.Array:
        return y.reshape(-1, tile if y.shape == case.packed_shape else y.shape[-1])

    def project(y: jax.Array) -> jax.Array:
        return y @ (np.arange(16 * y.shape[1]).reshape(-1, 16) % 3).astype(y.dtype)

    if case.width == 1:
        yield Pair("after a cast", lambda change, x: change((x * 9).astype(dtype)), np.float32)
        yield Pair(
            "before a cast", lambda change, x: rows(change(x)).astype(np.float32) / 255, dtype
        )
    else:
        yield Pair("before a matmul", lambda change, x: project(rows(change(x))), dtype)


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    jax.config.update("jax_enable_x64", True)
    ratios = collections.defaultdict(list)
    cases = (real_cases if _REAL.value else random_cases)(_SEED.value, 64 << 10, 8 << 20)
    for case in itertools.islice(cases, _COUNT.value):
        for op, pair in itertools.product(("pack", "unpack"), pairs(case)):
            ratio = _measure(case, op, pair)
            ratios[f"{op} {pair.name}"].append(ratio)
            print(f"{ratio:5.2f} {op} {pair.name} {case.name}", flush=True)
        jax.clear_caches()
    print("", machine.describe(), "Time over the hand-written pair:\n", sep="\n")
    print(f"| pair | geometric mean | worst | over {_LOSS} |\n|---|---|---|---|")
    for name, values in sorted(ratios.items()):
        mean, losses = statistics.geometric_mean(values), sum(value > _LOSS for value in values)
        print(f"| {name} | {mean:.2f} | {max(values):.2f} | {losses} of {len(values)} |")


def _measure(case: Case, op: str, pair: Pair) -> float:
    x = jnp.asarray(case.source(), pair.dtype)
    by_hand: Callable[..., Any] = case.pack_by_hand
    ours = functools.partial(case.tiling.pack, padding_value=0)
    if op == "unpack":
        x, by_hand = case.pack_by_hand(x), case.unpack_by_hand
        ours = functools.partial(case.tiling.unpack, shape=case.shape)
    changes = {"hand": by_hand, "jaxpack": ours}
    calls = {n: jitted_call(functools.partial(pair.function, f), x) for n, f in changes.items()}
    want, got = (np.asarray(call(), np.float64) for call in calls.values())
    np.testing.assert_allclose(got, want, rtol=2e-2, err_msg=f"{op} {pair.name} {case.name}")
    seconds = interleaved(calls, machine.rounds_for(case.packed_bytes, _ROUNDS.value))
    return seconds["jaxpack"] / seconds["hand"]


if __name__ == "__main__":
    app.run(main)
