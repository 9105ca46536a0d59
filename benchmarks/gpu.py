"""Times pack and unpack on a GPU, beside a device copy and hand-written JAX."""

from __future__ import annotations

import concurrent.futures
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from benchmarks import cases, families, machine, summary
from benchmarks.cases import Case
from jaxpack._cli.timing import interleaved

_SEED = flags.DEFINE_integer("seed", 0, "Seeds the random layouts.")
_RANDOM = flags.DEFINE_integer("random", 0, "Time this many random layouts, not the listed ones.")
_REAL = flags.DEFINE_bool("real", False, "Draw only the kinds of layout that models use.")
_MB = flags.DEFINE_integer("mb", 512, "The size of a case, up to which it is batched.", 1)

_QUEUED = 8  # Launches for each wait, so that dispatch is hidden.
_ROUNDS = 3
_AT_ONCE = 12  # Cases that are compiled side by side, and then timed one by one.

_Calls = dict[str, Callable[[], Any]]


def main(argv: Sequence[str]) -> None:
    jax.config.update("jax_enable_x64", True)
    size = _MB.value << 20
    values = jnp.asarray(np.random.default_rng(0).integers(1, 16, 1_000_003, np.uint8))
    pending, rows = _cases(size), []
    with concurrent.futures.ThreadPoolExecutor() as pool:
        while some := list(itertools.islice(pending, _AT_ONCE)):
            prepared = list(pool.map(functools.partial(_prepare, values), some))
            for case, ops in zip(some, prepared, strict=True):
                for op, calls in ops.items():
                    seconds = {n: t / _QUEUED for n, t in interleaved(calls, _ROUNDS).items()}
                    rows.append(
                        {
                            "case": case.name,
                            "op": op,
                            "bytes": case.packed_bytes,
                            "seconds": seconds,
                        }
                    )
                    print(summary.line(rows[-1]), flush=True)
    print("", machine.describe(), summary.table(rows), sep="\n")


def _cases(size: int) -> Iterator[Case]:
    draw = families.real_cases if _REAL.value else cases.random_cases
    drawn = itertools.islice(draw(_SEED.value, summary.LARGE, size // 2), _RANDOM.value)
    return (case.batched_to(size) for case in (drawn if _RANDOM.value else cases.ALL))


def _prepare(values: jax.Array, case: Case) -> dict[str, _Calls]:
    """Compiles and checks every contender."""
    x = jax.jit(lambda v: jnp.resize(v, case.shape).astype(case.dtype))(values)
    by_hand = {"pack": jax.jit(case.pack_by_hand), "unpack": jax.jit(case.unpack_by_hand)}
    y = by_hand["pack"](x)
    ours = {
        "pack": functools.partial(case.tiling.pack, padding_value=0),
        "unpack": functools.partial(case.tiling.unpack, shape=case.shape),
    }
    prepared = {}
    for op, operand, expected in (("pack", x, y), ("unpack", y, x)):
        contenders = {
            "jaxpack": jax.jit(ours[op]),
            "portable": jax.jit(functools.partial(ours[op], strategy="portable")),
            "hand-written": by_hand[op],
        }
        for name, function in contenders.items():
            if not jnp.array_equal(function(operand), expected):
                raise AssertionError(f"{name} gives a wrong {op} of {case.name}")
        prepared[op] = {"copy": _queued(jax.jit(jnp.copy), y)}
        prepared[op] |= {name: _queued(function, operand) for name, function in contenders.items()}
    return prepared


def _queued(function: Callable[..., jax.Array], operand: jax.Array) -> Callable[[], Any]:
    def call() -> Any:
        for _ in range(_QUEUED - 1):
            function(operand)
        return function(operand).block_until_ready()

    call()
    return call


if __name__ == "__main__":
    app.run(main)
