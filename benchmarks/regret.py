"""How far "auto" is from the best strategy, a copy and hand-written code, on random layouts."""

from __future__ import annotations

import collections
import functools
import itertools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from absl import app, flags

import jaxpack
from benchmarks import machine
from benchmarks.cases import Case, random_cases
from benchmarks.families import real_cases
from jaxpack._cli.timing import interleaved, jitted_call

_SEED = flags.DEFINE_integer("seed", 0, "Seeds the layouts.")
_COUNT = flags.DEFINE_integer("count", 100, "How many layouts.", lower_bound=1)
_ROUNDS = flags.DEFINE_integer("rounds", 11, "Timing rounds.", lower_bound=1)
_REAL = flags.DEFINE_bool("real", False, "Draw only the kinds of layout that models use.")
_PAUSE = flags.DEFINE_float("pause", 0, "Microseconds of other work before a call.", lower_bound=0)


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    jax.config.update("jax_enable_x64", True)
    cases = (real_cases if _REAL.value else random_cases)(_SEED.value, 16 << 10, 32 << 20)
    ratios = collections.defaultdict(list)
    for case in itertools.islice(cases, _COUNT.value):
        for op in ("pack", "unpack"):
            seconds = _measure(case, op)
            copy, hand, auto = map(seconds.pop, ("copy", "hand", "auto"))
            best = min(seconds, key=seconds.__getitem__)
            print(f"{auto / seconds[best]:5.2f} {best:12} {op} {case.name}", flush=True)
            ratios["auto / best strategy"].append(auto / seconds[best])
            for strategy, time in (("auto", auto), ("portable", seconds["portable"])):
                ratios[f"{strategy} / hand-written"].append(time / hand)
                if case.packed_bytes >= 1 << 20:
                    ratios[f"{strategy} / copy, 1 MB and more"].append(time / copy)
            if "update_slice" in seconds:
                shortcut = seconds["update_slice"] / seconds["transpose"]
                ratios["update_slice / transpose, pad-like ops"].append(shortcut)
    print("", machine.describe(), sep="\n")
    for title, values in sorted(ratios.items()):
        over = ", ".join(f"{sum(v > limit for v in values)} over {limit}" for limit in (1.1, 2))
        print(
            f"{title}: geometric mean {statistics.geometric_mean(values):.3f}, "
            f"from {min(values):.2f} to {max(values):.2f}, {len(values)} ops, {over}"
        )


def _measure(case: Case, op: str) -> dict[str, float]:
    x = jnp.asarray(case.source())
    y = case.pack_by_hand(x)
    strategies = ["auto", "portable", "transpose"]
    if jaxpack.native_available() and jax.default_backend() == "cpu":
        strategies.append("native")
    if case.tiling.explain(case.shape).is_pad_like:
        strategies.append("update_slice")
    function, operand, expected = functools.partial(case.tiling.pack, padding_value=0), x, y
    if op == "unpack":
        function, operand, expected = functools.partial(case.tiling.unpack, shape=case.shape), y, x
    # Strategies that emit the same program share a timing: the least of several noisy
    # timings of one program would pass for regret.
    programs, calls = {}, {"copy": jitted_call(jnp.copy, y)}
    contenders: dict[str, Callable[[Any], Any]] = {
        strategy: functools.partial(function, strategy=strategy) for strategy in strategies
    }
    contenders["hand"] = case.pack_by_hand if op == "pack" else case.unpack_by_hand
    for name, contender in contenders.items():
        programs[name] = jax.jit(contender).lower(operand).as_text()
        call = calls.setdefault(programs[name], jitted_call(contender, operand))
        if not jnp.array_equal(call(), expected):
            raise AssertionError(f"{name} gives a wrong {op} of {case.name}")
    rounds = machine.rounds_for(case.packed_bytes, _ROUNDS.value)
    seconds = interleaved(calls, rounds, pause=_PAUSE.value * 1e-6)
    return {"copy": seconds["copy"]} | {s: seconds[text] for s, text in programs.items()}


if __name__ == "__main__":
    app.run(main)
