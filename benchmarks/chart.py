"""Draws the results of `benchmarks.layouts`."""

from __future__ import annotations

import json
import pathlib
import statistics
from collections.abc import Sequence

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

from benchmarks import summary

_JSON = flags.DEFINE_string("json", None, "The results to draw.", required=True)
_CHART = flags.DEFINE_string("chart", None, "The picture to write.", required=True)

_LABELS = {
    "memcpy": "threaded memcpy, reused buffer",
    "jaxpack": "jaxpack",
    "oneDNN reused": "oneDNN, reused buffer",
    "oneDNN": "oneDNN",
    "portable": 'jaxpack "portable"',
    "hand-written": "hand-written JAX",
    "PyTorch": "PyTorch",
    "IREE": "IREE",
    "NumPy": "NumPy",
}


def main(argv: Sequence[str]) -> None:
    results = json.loads(pathlib.Path(_JSON.value).read_text())
    rows = [row for row in results["rows"] if row["bytes"] >= summary.LARGE]
    names = [name for name in _LABELS if summary.ratios(rows, "pack", name)]
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    for axes, op in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), ("pack", "unpack"), strict=True
    ):
        for height, name in enumerate(names):
            copies = list(summary.ratios(rows, op, name).values())
            mean = statistics.geometric_mean(copies)
            colour = "#d95f02" if name == "jaxpack" else "#5b7f9c"
            jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(copies))
            axes.scatter(copies, height + jitter, s=9, alpha=0.45, color=colour, linewidths=0)
            axes.plot([mean, mean], [height - 0.3, height + 0.3], color="black")
            axes.text(
                1.01, height, f"{mean:.2f}", va="center", transform=axes.get_yaxis_transform()
            )
        axes.axvline(1, color="grey", linewidth=0.6)
        axes.set(title=op, xscale="log", xlabel="time over a jitted copy")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.set_yticks(range(len(names)), [_LABELS[name] for name in names])
        axes.set_ylim(len(names) - 0.5, -0.5)
    about = results["machine"]
    figure.suptitle(
        f"{len(rows) // 2} layouts of 1 MB and more, with their geometric mean. "
        f"{about['threads']} threads, {about['simd']}, jax {about['jax']}",
        fontsize=10,
    )
    figure.savefig(_CHART.value, dpi=110)


if __name__ == "__main__":
    app.run(main)
