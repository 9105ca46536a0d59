"""Timing several callables fairly on a machine whose speed drifts."""

from __future__ import annotations

import operator
import random
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any

import jax

_BURST_SECONDS = 0.001
_SHORTEST_BURST, _LONGEST_BURST = 4, 200
# After a pause, the L3 cache of Zen 5 takes about ten calls to hold an op's arrays again.
_SHORTEST_WARM_UP = 12
_SLOW_BURST_SECONDS = 0.01


def interleaved(
    calls: Mapping[str, Callable[[], Any]],
    rounds: int,
    before_burst: Callable[[], Any] = lambda: None,
    pause: float = 0,
) -> dict[str, float]:
    """Median seconds per call. Each call must wait for its own result.

    Every round gives each callable two short bursts, in a shuffled order. The first does
    not count: the caches take several calls to forget the previous callable. Each round
    is scaled to the usual pace before medians are taken. Before each call, this thread is busy
    for `pause` seconds, which lets the others fall asleep.
    """
    medians: dict[str, list[float]] = {name: [] for name in calls}
    order = random.Random(0)
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name in order.sample(list(calls), len(calls)):
            before_burst()
            _burst(calls[name], _SHORTEST_WARM_UP, pause)
            medians[name].append(statistics.median(_burst(calls[name], _SHORTEST_BURST, pause)))
    paces = [statistics.geometric_mean(each) for each in zip(*medians.values(), strict=True)]
    usual = statistics.median(paces)
    return {
        name: usual * statistics.median(map(operator.truediv, each, paces))
        for name, each in medians.items()
    }


def jitted_call(function: Callable[..., Any], *args: Any) -> Callable[[], Any]:
    """A call of `jit(function)` that waits for its result."""
    jitted = jax.jit(function)
    return lambda: jax.block_until_ready(jitted(*args))


def _burst(call: Callable[[], Any], shortest: int, pause: float) -> list[float]:
    burst = [_seconds(call, pause)]
    while len(burst) < _LONGEST_BURST and sum(burst) < (
        _SLOW_BURST_SECONDS if len(burst) < shortest else _BURST_SECONDS
    ):
        burst.append(_seconds(call, pause))
    return burst


def _seconds(call: Callable[[], Any], pause: float) -> float:
    start = now = time.perf_counter()
    while start < now + pause:
        start = time.perf_counter()
    call()
    return time.perf_counter() - start
