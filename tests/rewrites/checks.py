"""Comparing a function with its optimised form."""

import jax
import numpy as np

import jaxpack
from tests.checks import layout_changes


def assert_close(actual, expected, tolerance=2e-4):
    assert jax.tree.structure(actual) == jax.tree.structure(expected)
    for got, want in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert jax.typeof(got) == jax.typeof(want)
        if tolerance and jax.numpy.issubdtype(want.dtype, np.floating):
            scale = np.abs(np.nan_to_num(want, posinf=0, neginf=0)).max(initial=1)
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(got, want)


def gradient(function, args):
    """The gradient of a loss that weighs each element of each result differently."""
    floats = [i for i, arg in enumerate(args) if np.asarray(arg).dtype == np.float32]

    def loss(*args):
        results = (r for r in jax.tree.leaves(function(*args)) if r.dtype == np.float32)
        return sum(
            (
                (r * np.cos(np.arange(r.size, dtype=np.float32)).reshape(r.shape)).sum()
                for r in results
            ),
            0.0,
        )

    return jax.grad(loss, floats)


def check(function, *args, fires=None, spares=None, remain=None, **options):
    """Values and gradients agree; the rewrite `fires` is made and `spares` is not."""
    optimized = jaxpack.optimize(function, **options)
    assert_close(optimized(*args), jax.jit(function)(*args))
    if any(np.asarray(arg).dtype == np.float32 for arg in args):
        assert_close(*(jax.jit(gradient(f, args))(*args) for f in (optimized, function)))
    report = optimized.report(*args)
    names = {rewrite.name for rewrite in report.rewrites}
    assert fires is None or fires in names, report
    assert spares not in names, report
    assert len(layout_changes(optimized, *args)) == len(report.after), report
    assert remain in (None, len(report.after)), report
    return report
