"""The flags that state a shape, a dtype and a layout."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

import jaxpack
from jaxpack.notations.mlir import parse_mlir
from jaxpack.notations.scanner import MAX_LENGTH, Pasted
from jaxpack.notations.xla import parse_xla

_SHORT_TYPES = {
    "pred|i1": "bool",
    r"bf(\d+)": r"bfloat\1",
    r"f([468])(e\w+)": r"float\1_\2",
    r"fp?(\d+)": r"float\1",
    r"(?:si|s|i)(\d+)": r"int\1",
    r"ui?(\d+)": r"uint\1",
    r"c(\d+)": r"complex\1",
    "float": "float32",
    "int": "int32",
}


class Job(NamedTuple):
    tiling: jaxpack.Tiling
    shape: tuple[int, ...]
    dtype: Any


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("dims", nargs="*", metavar="SHAPE", help="129x47, 129,47 or '(129, 47)'")
    parser.add_argument("--shape", nargs="+", help="the same as SHAPE")
    parser.add_argument("--dtype", help="such as float32 (the default), bf16 or u8")
    layout = parser.add_argument_group("layout, in one notation")
    layout.add_argument("--pos", "--inner-dims-pos", nargs="+", help="axes to tile, such as 1,0")
    layout.add_argument("--tiles", "--inner-tiles", nargs="+", help="their tiles, such as 32x8")
    layout.add_argument("--perm", "--outer-dims-perm", nargs="+", help="order of the outer axes")
    layout.add_argument("--pattern", help="an einops pattern, with --sizes")
    layout.add_argument("--sizes", nargs="+", action="extend", help="such as p=16,q=16")
    layout.add_argument("--onednn", metavar="TAG", help="a oneDNN format tag, with --source")
    layout.add_argument("--source", help="the array's own axis order, such as nhwc")
    layout.add_argument("--xla", metavar="TEXT", help="an XLA layout; it may give shape and dtype")
    layout.add_argument("--mlir", metavar="TEXT", help="an MLIR op, likewise; - reads stdin")


def read_job(flags: argparse.Namespace, default: Job | None = None) -> Job:
    """What the flags state. `default` stands in if they state no layout."""
    pasted = _layout(flags)
    if pasted is None:
        if default is None:
            raise ValueError(
                "no layout is given. Pass --pos and --tiles, --pattern, --onednn, --xla or --mlir."
            )
        pasted = Pasted(default.tiling, default.shape, str(default.dtype))
    if flags.dims and flags.shape:
        raise ValueError("the shape is given twice. Pass SHAPE or --shape.")
    words = flags.dims or flags.shape
    shape = _integers("the shape", words) if words else pasted.shape
    if shape is None:
        raise ValueError("no shape is given. Pass one such as --shape 129x47.")
    dtype = _dtype(flags.dtype or pasted.element_type or "float32")
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        jax.config.update("jax_enable_x64", True)
    return Job(pasted.tiling, shape, dtype)


def _layout(flags: argparse.Namespace) -> Pasted | None:
    notations = (
        ("pos", "tiles", "perm"),
        ("pattern", "sizes"),
        ("onednn", "source"),
        ("xla",),
        ("mlir",),
    )
    used = [
        given for each in notations if (given := [f for f in each if getattr(flags, f) is not None])
    ]
    if len(used) > 1:
        raise ValueError(f"--{used[0][0]} and --{used[1][0]} are different notations. Pass one.")
    if not used:
        return None
    for flag, partner in (
        ("sizes", "pattern"),
        ("source", "onednn"),
        ("onednn", "source"),
        ("pos", "tiles"),
        ("tiles", "pos"),
    ):
        if flag in used[0] and partner not in used[0]:
            raise ValueError(f"--{flag} needs --{partner}. Pass both.")
    if flags.xla is not None:
        return parse_xla(flags.xla)
    if flags.mlir is not None:
        return parse_mlir(sys.stdin.read(MAX_LENGTH + 1) if flags.mlir == "-" else flags.mlir)
    if flags.pattern is not None:
        tiling = jaxpack.from_pattern(flags.pattern, **_sizes(flags.sizes or []))
    elif flags.onednn is not None:
        tiling = jaxpack.from_onednn(flags.onednn, source=flags.source)
    else:
        tiling = jaxpack.Tiling(
            *(_integers(f"--{f}", getattr(flags, f) or []) for f in notations[0])
        )
    return Pasted(tiling, None, None)


def _integers(name: str, words: Sequence[str]) -> tuple[Any, ...]:
    text = " ".join(words)
    bare = text.strip("()[]'\" \t\r\n").removesuffix(",")
    entries = re.split(r"\s*[,;x*\u00d7]\s*|\s+", bare.lower()) if bare else []
    for entry in entries:
        if not re.fullmatch(r"-?[0-9]{1,20}|none", entry):
            raise ValueError(
                f"{name} {text!r} has {entry!r} where a whole number belongs. "
                "Write it as 129x47, 129,47 or '(129, 47)'."
            )
    return tuple(None if entry == "none" else int(entry) for entry in entries)


def _sizes(words: Sequence[str]) -> dict[str, int]:
    text = " ".join(words)
    assignment = r"(\w+)\s*[=:]\s*(-?[0-9]{1,20})\b"
    if re.sub(assignment, "", text).strip(",; \t\r\n'\""):
        raise ValueError(f"--sizes {text!r} is not a list of sizes. Write it as p=16,q=16.")
    pairs = re.findall(assignment, text)
    if len(dict(pairs)) < len(pairs):
        raise ValueError(f"--sizes {text!r} names an axis twice. Give each one size.")
    return {name: int(size) for name, size in pairs}


def _dtype(text: str) -> Any:
    name = text.strip("'\" \t\r\n").lower().rpartition(".")[2]
    for short, long in _SHORT_TYPES.items():
        if match := re.fullmatch(short, name):
            name = match.expand(long)
    scalar_type = getattr(jnp, name, None)
    if not isinstance(scalar_type, type(jnp.float32)):
        raise ValueError(f"unknown dtype {text!r}. Pass one such as float32, bf16 or uint8.")
    return jnp.dtype(scalar_type)
