"""Times pack and unpack on real layouts, beside a copy, hand-written JAX and the peers."""

from __future__ import annotations

import functools
import importlib
import json
import pathlib
import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from absl import app, flags

from benchmarks import cases, machine, summary
from benchmarks.cases import Case
from benchmarks.peers.contender import Contender
from benchmarks.peers.memcpy import threaded_memcpy
from jaxpack._cli.timing import interleaved, jitted_call

_CASES = flags.DEFINE_list("cases", ["all"], "Case names, `core` or `all`.")
_PEERS = flags.DEFINE_list("peers", [], "Any of onednn, torch, numpy and iree.")
_ROUNDS = flags.DEFINE_integer("rounds", 21, "Timing rounds.", lower_bound=1)
_BATCH_TO = flags.DEFINE_integer("batch_to_mb", 0, "Batch each case up to this size, for a GPU.")
_JSON = flags.DEFINE_string("json", None, "Where to write the results.")


def main(argv: Sequence[str]) -> None:
    machine.restart_with_steady_heap()
    jax.config.update("jax_enable_x64", True)
    peers = [importlib.import_module(f"benchmarks.peers.{name}_peer") for name in _PEERS.value]
    rows = []
    for case in _selected(_CASES.value):
        for row in _measure(case.batched_to(_BATCH_TO.value << 20), peers):
            print(summary.line(row), flush=True)
            rows.append(row)
    results = {"machine": machine.describe(), "rows": rows}
    print("", results["machine"], summary.table(rows), sep="\n")
    if _JSON.value:
        pathlib.Path(_JSON.value).write_text(json.dumps(results, indent=1) + "\n")


def _selected(names: Sequence[str]) -> list[Case]:
    known = {"all": cases.ALL, "core": cases.CORE, **{case.name: [case] for case in cases.ALL}}
    if unknown := set(names) - set(known):
        raise app.UsageError(f"--cases has {sorted(unknown)}. Choose from {', '.join(known)}.")
    return [case for name in names for case in known[name]]


def _measure(case: Case, peers: Sequence[Any]) -> list[dict[str, Any]]:
    source = case.source()
    on_device = jnp.array(source), jnp.array(case.pack_by_hand(source, np))
    # Views on a CPU, so everyone reads the same pages. NumPy's own would be huge pages.
    x, y = map(np.asarray, on_device)

    def in_jax(pack: Callable[..., Any], unpack: Callable[..., Any]) -> Contender:
        return Contender(jitted_call(pack, on_device[0]), jitted_call(unpack, on_device[1]))

    def with_strategy(strategy: str) -> Contender:
        return in_jax(
            functools.partial(case.tiling.pack, padding_value=0, strategy=strategy),
            functools.partial(case.tiling.unpack, shape=case.shape, strategy=strategy),
        )

    contenders = {
        "jaxpack": with_strategy("auto"),
        "portable": with_strategy("portable"),
        "hand-written": in_jax(case.pack_by_hand, case.unpack_by_hand),
    }
    for peer in peers:
        try:
            contenders.update(peer.contenders(case, x, y, machine.thread_count()))
        except Exception as error:  # A peer's failure is a result too, and must not end the run.
            print(f"{case.name}: {peer.__name__} failed: {str(error)[:200]}", file=sys.stderr)
    limits = {"copy": jitted_call(jnp.copy, on_device[1])}
    if jax.default_backend() == "cpu":
        limits["memcpy"] = threaded_memcpy(y, machine.thread_count())
    rows = []
    for op, expected in (("pack", y), ("unpack", x)):
        calls = {}
        for name, contender in contenders.items():
            if contender.to_numpy(getattr(contender, op)()).tobytes() == expected.tobytes():
                calls[name] = getattr(contender, op)
            elif name in ("jaxpack", "portable"):
                raise AssertionError(f"{name} gives a wrong {op} of {case.name}")
            else:
                print(f"{case.name}: {name} gives a wrong {op}", file=sys.stderr)
        rounds = machine.rounds_for(case.packed_bytes, _ROUNDS.value)
        seconds = interleaved(limits | calls, rounds, machine.wait_until_idle)
        rounded = {name: float(f"{value:.4g}") for name, value in seconds.items()}
        rows.append({"case": case.name, "op": op, "bytes": case.packed_bytes, "seconds": rounded})
    return rows


if __name__ == "__main__":
    app.run(main)
