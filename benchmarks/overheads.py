"""What grows with size: eager calls, temporaries, ten times the bytes, and rewriting time."""

from __future__ import annotations

import functools
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from absl import app

import jaxpack
from benchmarks import cases, machine
from benchmarks.cases import Case
from jaxpack._cli.timing import interleaved, jitted_call
from jaxpack.rewrites.context import Context
from jaxpack.rewrites.driver import optimized_graph


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    print(machine.describe())
    _eager()
    with jax.enable_x64(True):
        _temporaries()
    _ten_times()
    _rewriting()


def _eager() -> None:
    x, layout = jnp.ones((20, 20)), ((0, 1), (8, 8))
    ops: dict[str, tuple[Callable[[Any], Any], jax.Array]] = {
        "pack": (lambda x: jaxpack.pack(x, *layout, padding_value=0), x),
        "unpack": (lambda y: jaxpack.unpack(y, *layout, shape=(20, 20)), jnp.ones((3, 3, 8, 8))),
    }
    for name, (op, operand) in ops.items():
        calls: dict[str, Any] = {"eager": op, "jitted": jax.jit(op)}
        seconds = interleaved(
            {k: functools.partial(_wait, f, operand) for k, f in calls.items()}, 51
        )
        print(f"eager {name} / jitted: {seconds['eager'] / seconds['jitted']:.2f}")


def _wait(function: Callable[[Any], jax.Array], operand: jax.Array) -> None:
    function(operand).block_until_ready()


def _ops(case: Case) -> dict[str, tuple[Callable[[Any], Any], tuple[int, ...]]]:
    return {
        "pack": (functools.partial(case.tiling.pack, padding_value=0), case.shape),
        "unpack": (functools.partial(case.tiling.unpack, shape=case.shape), case.packed_shape),
    }


def _temporaries() -> None:
    shares = []
    for case in cases.ALL:
        for op, shape in _ops(case).values():
            compiled: Any = jax.jit(op).lower(jax.ShapeDtypeStruct(shape, case.dtype)).compile()
            shares.append(compiled.memory_analysis().temp_size_in_bytes / case.packed_bytes)
    print(f"largest temporary / packed array: {max(shares):.3f}")


def _ten_times() -> None:
    growth = {}
    for case in (case for case in cases.CORE if case.packed_bytes < 16 << 20):
        small, large = _copies(case), _copies(case.batched(10))
        growth.update({f"{op} {case.name}": large[op] / small[op] for op in small})
    worst = max(growth, key=growth.__getitem__)
    print(
        f"ratio to a copy at ten times the bytes / at one: geometric mean "
        f"{statistics.geometric_mean(growth.values()):.2f}, worst {growth[worst]:.2f} ({worst})"
    )


def _copies(case: Case) -> dict[str, float]:
    calls = {
        name: jitted_call(op, jnp.ones(shape, case.dtype))
        for name, (op, shape) in _ops(case).items()
    }
    seconds = interleaved({"copy": jitted_call(jnp.copy, calls["pack"]()), **calls}, 9)
    return {name: seconds[name] / seconds["copy"] for name in calls}


def _rewriting() -> None:
    tiling, shape = jaxpack.Tiling((0, 1), (8, 8)), (60, 61)
    arguments = jnp.ones(tiling.packed_shape(shape)), jnp.ones(shape[1])

    def model(equations: int) -> Callable[..., Any]:
        def layers(y: jax.Array, scale: jax.Array) -> jax.Array:
            for _ in range(equations // 6):
                x = jax.nn.relu(tiling.unpack(y, shape) * scale + 1)
                y = tiling.pack(x, padding_value=0)
            return y

        return layers

    def rewriting(equations: int) -> Callable[[], Any]:
        traced = jax.make_jaxpr(model(equations))(*arguments)
        return lambda: optimized_graph(
            Context(optimized_graph, None, 0), traced.jaxpr, traced.consts, [None, None]
        )

    seconds = interleaved({"1,000": rewriting(1_000), "10,000": rewriting(10_000)}, 9)
    print(f"rewriting 10,000 equations / 1,000: {seconds['10,000'] / seconds['1,000']:.1f}")
    seconds = interleaved(
        {
            "all": lambda: jax.make_jaxpr(jaxpack.optimize(model(10_000)))(*arguments),
            "jax": lambda: jax.jit(model(10_000)).lower(*arguments),
        },
        1,
    )
    print(f"all of optimize / JAX's tracing and lowering: {seconds['all'] / seconds['jax']:.2f}")


if __name__ == "__main__":
    app.run(main)
