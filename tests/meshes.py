"""Meshes of four CPU devices."""

import re

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, Mesh, NamedSharding

import jaxpack

AUTO, EXPLICIT = AxisType.Auto, AxisType.Explicit
needs_kernel = pytest.mark.skipif(not jaxpack.native_available(), reason="needs the kernel")


def mesh_of(*axis_types):
    """Axis x of 4, or axes x and y of 2."""
    devices = np.array(jax.devices("cpu")).reshape((2, 2) if len(axis_types) == 2 else 4)
    return Mesh(devices, ("x", "y")[: len(axis_types)], axis_types=axis_types)


def put(array, mesh, *spec):
    return jax.device_put(array, NamedSharding(mesh, jax.P(*spec)))


def compiled(function, *args):
    return jax.jit(function).lower(*args).compile().as_text()


def collectives(function, *args):
    names = r"\b(all-gather|all-reduce|all-to-all|collective-permute|reduce-scatter)"
    return re.findall(names, compiled(function, *args))


def assert_sharded(array, mesh, *spec):
    assert array.sharding.is_equivalent_to(NamedSharding(mesh, jax.P(*spec)), array.ndim)
