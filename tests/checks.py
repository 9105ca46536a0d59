"""Assertions and views of programs that many tests use."""

import hashlib
import os
import re
import subprocess
import sys

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual, expected)
        raise AssertionError("equal values with different bits")


def digest(array):
    return hashlib.sha256(np.asarray(array).tobytes()).hexdigest()


def primitives(function, *args):
    """The name of every primitive that `function` binds, at any depth."""

    def walk(jaxpr):
        for eqn in jaxpr.eqns:
            yield eqn.primitive.name
            for body in jaxprs_in_params(eqn.params):
                yield from walk(body)

    return list(walk(jax.make_jaxpr(function)(*args).jaxpr))


def layout_changes(function, *args):
    return [name for name in primitives(function, *args) if name in ("pack", "unpack")]


def stablehlo(function, *args, platform=None):
    platforms = platform and (platform,)
    return jax.jit(function).trace(*args).lower(lowering_platforms=platforms).as_text()


def ops(text):
    return [op for op in re.findall(r"stablehlo\.(\w+)", text) if op != "constant"]


def native_calls(function, *args):
    return stablehlo(function, *args).count("@jaxpack_copy")


def pallas_calls(function, *args):
    return stablehlo(function, *args, platform="cuda").count("@mosaic_gpu")


def python(code, *args, **environment):
    """The output of `code` in a fresh process."""
    done = subprocess.run(
        [sys.executable, "-c", code, *map(str, args)],
        env={**os.environ, "JAX_PLATFORMS": "cpu", **environment},
        capture_output=True,
        text=True,
        timeout=240,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
