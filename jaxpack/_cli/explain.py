"""Show what a layout does to a shape."""

from __future__ import annotations

import argparse
import pathlib

import jax
import numpy as np

from jaxpack._cli.layout_flags import read_job


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--svg", type=pathlib.Path, metavar="FILE", help="also save the picture")
    parser.add_argument("--stablehlo", action="store_true", help="also print the portable code")


def run(flags: argparse.Namespace) -> int:
    tiling, shape, dtype = read_job(flags)
    explanation = tiling.explain(shape, dtype=dtype)
    if flags.svg:
        if flags.svg.suffix.lower() != ".svg" and flags.svg.is_file() and flags.svg.stat().st_size:
            raise ValueError(
                f"--svg {flags.svg} would overwrite another kind of file. Name a .svg."
            )
        flags.svg.write_text(explanation._repr_svg_(), encoding="utf-8")
    print(explanation)
    if flags.stablehlo:

        def pack(x: jax.Array) -> jax.Array:
            return tiling.pack(x, padding_value=np.zeros((), dtype), strategy="portable")

        print("", jax.jit(pack).lower(jax.ShapeDtypeStruct(shape, dtype)).as_text(), sep="\n")
    return 0
