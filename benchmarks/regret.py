"""How far "auto" is from the best strategy, on seeded random layouts."""

from __future__ import annotations

import functools
import itertools
import statistics
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from absl import app, flags

import jaxpack
from benchmarks import machine
from benchmarks.cases import Case, random_cases
from jaxpack._cli.timing import interleaved, jitted_call

_SEED = flags.DEFINE_integer("seed", 0, "Seeds the layouts.")
_COUNT = flags.DEFINE_integer("count", 100, "How many layouts.", lower_bound=1)
_ROUNDS = flags.DEFINE_integer("rounds", 11, "Timing rounds.", lower_bound=1)


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    jax.config.update("jax_enable_x64", True)
    regrets, copies, shortcuts = {}, {}, {}
    for case in itertools.islice(random_cases(_SEED.value, 16 << 10, 32 << 20), _COUNT.value):
        for op in ("pack", "unpack"):
            seconds, name = _measure(case, op), f"{op} {case.name}"
            copy, auto = seconds.pop("copy"), seconds.pop("auto")
            regrets[name] = auto / min(seconds.values())
            if case.packed_bytes >= 1 << 20:
                copies[name] = auto / copy
            if "update_slice" in seconds:
                shortcuts[name] = seconds["update_slice"] / seconds["transpose"]
            print(
                f"{regrets[name]:5.2f} {min(seconds, key=seconds.__getitem__):12} {name}",
                flush=True,
            )
    print("", machine.describe(), sep="\n")
    for title, ratios in (
        ("auto / best strategy", regrets),
        ("auto / copy, 1 MB and more", copies),
        ("update_slice / transpose, pad-like ops", shortcuts),
    ):
        if ratios:
            values = ratios.values()
            print(
                f"{title}: geometric mean {statistics.geometric_mean(values):.3f}, "
                f"from {min(values):.2f} to {max(values):.2f}, {len(values)} ops"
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
    for strategy in strategies:
        with_strategy = functools.partial(function, strategy=strategy)
        programs[strategy] = jax.jit(with_strategy).lower(operand).as_text()
        call = calls.setdefault(programs[strategy], jitted_call(with_strategy, operand))
        if not jnp.array_equal(call(), expected):
            raise AssertionError(f"{strategy} gives a wrong {op} of {case.name}")
    seconds = interleaved(calls, machine.rounds_for(case.packed_bytes, _ROUNDS.value))
    return {"copy": seconds["copy"]} | {s: seconds[text] for s, text in programs.items()}


if __name__ == "__main__":
    app.run(main)
