"""Ratios from the rows that `benchmarks.layouts` measures."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]

LARGE = 1 << 20
_PEERS = ("oneDNN", "PyTorch", "NumPy", "IREE")


def ratios(rows: Sequence[Row], op: str, name: str, base: str = "copy") -> dict[str, float]:
    """For each case, the time of `name` over that of `base`."""
    return {
        row["case"]: row["seconds"][name] / row["seconds"][base]
        for row in rows
        if row["op"] == op and {name, base} <= set(row["seconds"])
    }


def line(row: Row) -> str:
    seconds = dict(row["seconds"])
    copy = seconds.pop("copy")
    copies = "  ".join(f"{name} {value / copy:.2f}" for name, value in seconds.items())
    return f"{row['case']:18} {row['op']:6} copy {copy * 1e6:7.0f} us  {copies}"


def table(rows: Sequence[Row]) -> str:
    """Markdown. Each cell is the geometric mean, then the worst case."""
    large = [row for row in rows if row["bytes"] >= LARGE]
    with_best = [
        {**row, "seconds": {**row["seconds"], "the best peer": min(times)}}
        for row in large
        if (times := [row["seconds"][name] for name in _PEERS if name in row["seconds"]])
    ]
    names = dict.fromkeys(name for row in rows for name in row["seconds"] if name != "copy")
    entries = [(f"{name} / copy", large, name, "copy") for name in names]
    entries += [(f"jaxpack / {name}", large, "jaxpack", name) for name in ("hand-written", *_PEERS)]
    entries += [
        ("jaxpack / the best peer", with_best, "jaxpack", "the best peer"),
        ("portable / hand-written", large, "portable", "hand-written"),
        (
            "jaxpack / hand-written, under 1 MB",
            [r for r in rows if r["bytes"] < LARGE],
            "jaxpack",
            "hand-written",
        ),
    ]
    lines = ["| time ratio | pack | worst | unpack | worst |", "|---|---|---|---|---|"]
    for title, subset, name, base in entries:
        both = [ratios(subset, op, name, base) for op in ("pack", "unpack")]
        if all(both):
            lines.append(f"| {title} | {' | '.join(map(_mean_and_worst, both))} |")
    return "\n".join(lines)


def _mean_and_worst(by_case: dict[str, float]) -> str:
    worst = max(by_case, key=by_case.__getitem__)
    return f"{statistics.geometric_mean(by_case.values()):.2f} | {by_case[worst]:.2f} {worst}"
