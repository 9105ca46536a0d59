"""Seeded random programs. JAXPACK_PROGRAMS sets how many."""

import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxpack
from tests.rewrites.checks import assert_close, gradient

COUNT = int(os.environ.get("JAXPACK_PROGRAMS", "40"))


class Program:
    """Draws its ops while it is traced, the same ones each time."""

    def __init__(self, seed):
        self.seed, rng = seed, random.Random(seed)
        self.is_exact = seed % 4 == 0
        self.shape = tuple(rng.randint(1, 8) for _ in range(rng.randint(2, 3)))
        self.tiling = self.new_tiling(rng, len(self.shape))
        values = np.random.default_rng(seed)
        shapes = (self.tiling.packed_shape(self.shape), self.shape, (16,))
        self.args = [
            (values.uniform(0.5, 2, s) * (9 if self.is_exact else 1)).astype(
                np.int32 if self.is_exact else np.float32
            )
            for s in shapes
        ]
        self.args[0] *= np.asarray(
            self.tiling.mask(self.shape)
        )  # Zeros, which log and divide turn into NaN.

    @staticmethod
    def new_tiling(rng, rank):
        pos = rng.sample(range(rank), rng.randint(min(1, rank), min(2, rank)))
        perm = rng.sample(range(rank), rank) if rng.random() < 0.3 else None
        return jaxpack.Tiling(pos, [rng.randint(1, 4) for _ in pos], perm)

    def __call__(self, y, z, vector):
        rng = random.Random(self.seed)
        values = [z, self.tiling.unpack(y, self.shape)]
        for _ in range(rng.randint(3, 10)):
            x = values[-1] if rng.random() < 0.8 else rng.choice(values)
            values.append(self.step(rng, x, values, vector))
        return self.packed(rng, values[-1], vector)[1], rng.choice(values)

    def packed(self, rng, x, vector):
        is_usual = x.ndim == len(self.shape) and rng.random() < 0.8
        tiling = self.tiling if is_usual else self.new_tiling(rng, x.ndim)
        return tiling, tiling.pack(x, padding_value=rng.choice([0, 0, 3, vector[0]]))

    def step(self, rng, x, values, vector):
        axis = rng.randrange(x.ndim)
        other = rng.choice([v for v in values if v.shape == x.shape])
        along = jnp.resize(vector, x.shape[axis]).reshape(
            [-1 if d == axis else 1 for d in range(x.ndim)]
        )

        def round_trip():
            tiling, y = self.packed(rng, x, vector)
            return tiling.unpack(rng.choice([lambda y: y, lambda y: y + 1])(y), x.shape)

        def split_or_merge():
            if x.shape[axis] % 2 == 0 and x.ndim < 4:
                return x.reshape(*x.shape[:axis], -1, 2, *x.shape[axis + 1 :])
            return x.reshape(*x.shape[:axis], -1, *x.shape[axis + 2 :])

        widths = [
            (rng.choice([0, 0, 1]), rng.randint(1, 3)) if d == axis else (0, 0)
            for d in range(x.ndim)
        ]
        steps = [
            round_trip,
            round_trip,
            split_or_merge,
            lambda: self.packed(rng, x, vector)[1] if x.ndim < 3 else x,
            lambda: x + other,
            lambda: x * along,
            lambda: (
                x * np.arange(1, x.size + 1).reshape(x.shape).astype(x.dtype) // 1
                if self.is_exact
                else x * vector[1]
            ),
            lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
            lambda: jnp.pad(x, widths, constant_values=rng.choice([3, vector[0]])),
            lambda: jax.lax.slice_in_dim(x, 0, max(1, x.shape[axis] - 1), axis=axis),
            lambda: jnp.where(jax.lax.broadcasted_iota(int, x.shape, axis) % 2 == 0, x, along),
            lambda: x + x.sum(axis, keepdims=True),
            lambda: x.sum(axis) if x.ndim > 1 else jnp.broadcast_to(x, (3, *x.shape)),
            lambda: jnp.cumsum(x, axis),
        ]
        if self.is_exact:
            steps += [
                lambda: x // along,
                lambda: x - x.max(axis, keepdims=True),
                lambda: jnp.maximum(x, other),
            ]
        else:
            steps += [
                lambda: jnp.log(x) ** 2 + 1,
                lambda: along / x,
                lambda: jnp.sqrt(jax.nn.relu(x)),
                lambda: x / x.mean(axis, keepdims=True),
            ]
        return rng.choice(steps)()


@pytest.mark.parametrize("seed", range(COUNT))
def test_values_and_gradients_are_kept(seed):
    program = Program(seed)
    args, optimized = program.args, jaxpack.optimize(program)
    assert_close(optimized(*args), jax.jit(program)(*args))
    if not program.is_exact:
        expected = jax.jit(gradient(program, args))(*args)
        assert all(np.isfinite(each).all() for each in expected)
        assert_close(jax.jit(gradient(optimized, args))(*args), expected, 1e-3)
        assert_close(jaxpack.optimize(gradient(program, args))(*args), expected, 1e-3)


def test_most_programs_are_rewritten_and_none_moves_more_bytes():
    reports = [report_of(seed) for seed in range(COUNT)]
    assert sum(bool(report.rewrites) for report in reports) > COUNT / 2
    risen = [seed for seed, report in enumerate(reports) if rises(report)]
    assert [seed for seed in risen if rises(report_of(seed, control=folds_no_padding))] == []


@pytest.mark.parametrize("seed", [216, 571])
def test_the_bytes_of_a_pad_count_once_it_is_folded(seed):
    assert rises(report_of(seed))
    assert not rises(report_of(seed, control=folds_no_padding))


def report_of(seed, **options):
    program = Program(seed)
    return jaxpack.optimize(program, **options).report(*program.args)


def rises(report):
    return report.bytes_after > report.bytes_before


def folds_no_padding(rewrite):
    """A report leaves out the bytes of pads and slices, until a layout change takes them in."""
    return rewrite.name not in ("fold_pad_into_pack", "fold_slice_into_unpack")
