"""Check a layout, then time each strategy beside a copy and hand-written JAX."""

from __future__ import annotations

import argparse
import functools
import json
import math
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxpack
from jaxpack._arguments import as_shape
from jaxpack._cli.layout_flags import Job, read_job
from jaxpack._cli.timing import interleaved, jitted_call
from jaxpack._layout import Layout, format_shape
from jaxpack._steps import levels
from jaxpack.lowering import native
from jaxpack.lowering.choice import STRATEGIES

_VIT_BATCH = Job(jaxpack.Tiling((1, 2, 3), (16, 16, 3)), (32, 224, 224, 3), np.dtype("uint8"))
_MOST_BYTES = 1 << 30  # The checks hold about ten such arrays at once.
_QUIET_SECONDS = 2


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rounds", type=int, default=9, help="timing rounds (default 9)")
    parser.add_argument("--json", action="store_true", help="print the results as JSON")


def run(flags: argparse.Namespace) -> int:
    job = tiling, shape, dtype = read_job(flags, default=_VIT_BATCH)
    packed_shape = tiling.packed_shape(shape)
    if not 1 <= flags.rounds <= 1000:
        raise ValueError(f"--rounds is {flags.rounds}. Pass 1 to 1000.")
    if math.prod(packed_shape) * max(dtype.itemsize, 4) > _MOST_BYTES:
        raise ValueError(
            f"the packed shape {format_shape(packed_shape)} is past bench's limit of 1 GiB, "
            "counting at least 4 bytes an element. Time a smaller shape."
        )
    progress = _Progress()
    layouts = list(levels(tiling._steps, as_shape(shape)))
    x = jnp.asarray(np.random.default_rng(0).integers(1, 100, shape, np.uint8).astype(dtype))
    y = _pack_by_hand(layouts, x)
    calls = {
        "copy": (jitted_call(jnp.copy, y),) * 2,
        "hand-written": (
            jitted_call(functools.partial(_pack_by_hand, layouts), x),
            jitted_call(functools.partial(_unpack_by_hand, layouts), y),
        ),
    }
    skipped, wrong = {}, []
    for strategy in STRATEGIES:
        progress.show(f"checking {strategy}")
        pack = jitted_call(functools.partial(_pack, job, strategy), x)
        unpack = jitted_call(functools.partial(tiling.unpack, shape=shape, strategy=strategy), y)
        try:
            if not (_same(pack(), y) and _same(unpack(), x)):
                wrong.append(strategy)
            calls[strategy] = (pack, unpack)
        except ValueError as error:
            skipped[strategy] = str(error).removeprefix("pack: ").partition(". Use")[0]
    checks = {"round_trip": not wrong, "gradient": _gradient_is_right(job, layouts, y)}
    seconds = {}
    for index, op in enumerate(("pack", "unpack")):
        each = {name: pair[index] for name, pair in calls.items()}
        seconds[op] = interleaved(
            each, flags.rounds, progress.counter(op, flags.rounds * len(each))
        )
    report = {
        "tiling": repr(tiling),
        "shape": shape,
        "packed_shape": packed_shape,
        "dtype": str(dtype),
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
        "native_available": jaxpack.native_available(),
        "native": native.load_error() or native.simd_level(),
        "checks": checks,
        "seconds": seconds,
        "skipped": skipped,
    }
    print(json.dumps(report, indent=2) if flags.json else _table(report))
    return 0 if all(checks.values()) else 1


class _Progress:
    """Says what is going on, on stderr, whenever the command has been quiet for a while."""

    def __init__(self) -> None:
        self.last = time.monotonic()

    def show(self, text: str) -> None:
        if time.monotonic() - self.last > _QUIET_SECONDS:
            print(f"{text}...", file=sys.stderr, flush=True)
            self.last = time.monotonic()

    def counter(self, op: str, total: int) -> Callable[[], None]:
        steps = iter(range(total))
        return lambda: self.show(f"timing {op}, {next(steps) / total:.0%}")


def _pack(job: Job, strategy: str | None, x: jax.Array) -> jax.Array:
    return job.tiling.pack(x, padding_value=np.zeros((), x.dtype), strategy=strategy)


def _pack_by_hand(layouts: Sequence[Layout], x: jax.Array) -> jax.Array:
    for layout in layouts:
        if layout.pads:
            widths = [(0, full - n) for n, full in zip(x.shape, layout.padded_shape, strict=True)]
            x = jnp.pad(x, widths, constant_values=np.zeros((), x.dtype))
        x = x.reshape(layout.split_shape).transpose(layout.permutation).reshape(layout.packed_shape)
    return x


def _unpack_by_hand(layouts: Sequence[Layout], y: jax.Array) -> jax.Array:
    for layout in reversed(layouts):
        y = y.reshape([factor.size for factor in layout.factors])
        y = y.transpose(np.argsort(layout.permutation).tolist()).reshape(layout.padded_shape)
        y = y[tuple(map(slice, layout.shape))]
    return y


def _gradient_is_right(job: Job, layouts: Sequence[Layout], y: jax.Array) -> bool:
    """In float32, whatever the job's dtype."""
    weights = jnp.asarray(np.random.default_rng(1).random(y.shape, np.float32))
    gradient = jax.jit(jax.grad(lambda x, weights: jnp.sum(_pack(job, None, x) * weights)))
    expected = _unpack_by_hand(layouts, weights)
    return _same(gradient(jnp.zeros(job.shape, np.float32), weights), expected)


def _same(first: jax.Array, second: jax.Array) -> bool:
    return (
        first.shape == second.shape and np.asarray(first).tobytes() == np.asarray(second).tobytes()
    )


def _table(report: dict[str, Any]) -> str:
    source, packed = (format_shape(report[key]) for key in ("shape", "packed_shape"))
    kernel = (
        report["native"] if report["native_available"] else f"not available: {report['native']}"
    )
    checks = (
        f"{name.replace('_', ' ')} {'ok' if ok else 'FAILED'}"
        for name, ok in report["checks"].items()
    )
    lines = [
        report["tiling"],
        f"{source} {report['dtype']} -> {packed}",
        f"device {report['device']}, jax {report['jax']}, native kernel {kernel}",
        ", ".join(checks),
        "",
        f"{'':14}{'pack ms':>10}{'copies':>8}{'unpack ms':>12}{'copies':>8}",
    ]
    pack, unpack = report["seconds"].values()
    lines += [
        f"{name:14}{pack[name] * 1e3:10.3f}{pack[name] / pack['copy']:8.2f}"
        f"{unpack[name] * 1e3:12.3f}{unpack[name] / unpack['copy']:8.2f}"
        for name in pack
    ]
    lines += [f"{name:14}skipped: {why}" for name, why in report["skipped"].items()]
    return "\n".join(lines)
