"""Layouts to test on, and the strategies that apply to each."""

import json
import pathlib

import jax
import pytest
from hypothesis import strategies as st

import jaxpack
from tests.oracle import Spec

HAS_NATIVE = jaxpack.native_available() and jax.default_backend() == "cpu"
needs_native = pytest.mark.skipif(not HAS_NATIVE, reason="needs the kernel and the CPU backend")

GENERAL_STRATEGIES = ["auto", "portable", "transpose", *["native"] * HAS_NATIVE]
STRATEGIES = [*GENERAL_STRATEGIES, "update_slice"]

RAGGED = Spec((5, 7), (1, 0), (3, 2), (1, 0))
RAGGED_PAD_LIKE = Spec((5, 7), (1,), (3,))


def ragged_spec(strategy):
    return RAGGED_PAD_LIKE if strategy == "update_slice" else RAGGED


@st.composite
def specs(draw, sizes=range(8), tiles=range(1, 6), most_rank=4):
    shape = tuple(draw(st.lists(st.sampled_from(sizes), max_size=most_rank)))
    dims = range(len(shape))
    pos = tuple(draw(st.permutations(dims))[: draw(st.integers(0, len(shape)))])
    perm = draw(st.none() | st.permutations(dims).map(tuple))
    return Spec(shape, pos, tuple(draw(st.sampled_from(tiles)) for _ in pos), perm)


def reference_rows(name):
    text = (pathlib.Path(__file__).parent / "data" / f"{name}.jsonl").read_text()
    return [json.loads(line) for line in text.splitlines()]
