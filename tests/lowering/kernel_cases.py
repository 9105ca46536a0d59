"""Seeded layouts that reach every kind of block, width and row count."""

import contextlib
import itertools
import random
from unittest import mock

import jax
import numpy as np

import jaxpack
from jaxpack._steps import TileStep, fit
from jaxpack.lowering import line_drains, options, plan, tuning
from jaxpack.lowering.cpu import ZEN_4, ZEN_5, Cpu
from tests.checks import assert_same_bits
from tests.oracle import Spec

DTYPES = [np.dtype(name) for name in ("u1", "u2", "u4", "u8", "c16")]
PLAIN, PERMUTING, STREAMING = Cpu(), Cpu(narrowest_permute=1), Cpu(1, ZEN_5)
AMD_AVX2, OLDER = Cpu(amd_family=ZEN_4), Cpu(1, ZEN_4)  # Zen 3 and Zen 4.
# The same CPUs, named for the tests of XLA's loops. The last two have AVX-512.
AVX2, INTEL, AMD = PLAIN, PERMUTING, STREAMING
UNSHARED_PERMUTES = [
    (Spec((40, *tile), (), (), (0, 2, 1)), dtype)
    for tile, dtype in zip(((19, 32), (19, 17), (10, 22)), DTYPES[:3], strict=True)
]
# On Zen 5, each unpack has a staged network of another shape, and edges.
STAGED = [
    (Spec((rows, columns), (0,), (tile,)), DTYPES[kind])
    for rows, columns, tile, kind in [
        (67, 4097, 16, 0),
        (100, 4096, 32, 0),
        (131, 4095, 64, 0),
        (100, 2048, 48, 1),
        (70, 2049, 32, 1),
        (70, 1024, 32, 2),
    ]
]
# And here a streamed one, if small arrays stream. Some rows are one line, and some four.
STREAMED_SQUARES = [
    (Spec((2 * tile + 3, columns), (0,), (tile,)), DTYPES[kind])
    for tile, kind in [(32, 0), (64, 0), (32, 1)]
    for columns in (64, 576)
]
# On Zen 3, these have a staged square of each shape, and edges. Some need small arrays to stream.
SQUARES = [
    (Spec((rows, columns), (0,), (tile,)), DTYPES[kind], streams)
    for rows, columns, tile, kind, streams in [
        (131, 4097, 128, 0, False),
        (67, 4096, 64, 0, False),
        (100, 4095, 32, 0, False),
        (70, 2048, 64, 1, False),
        (71, 2049, 32, 1, False),
        (71, 1024, 32, 2, False),
        (35, 2048, 32, 1, True),
        (35, 1024, 16, 2, True),
    ]
]
# Between them, their lists have each size of move and of padding.
LISTED = [
    (Spec((40, 47, 29), (1, 2), (3, 28)), DTYPES[0]),
    (Spec((40, 47, 41), (1, 2), (3, 14)), DTYPES[0]),
    *((Spec((40, 47, row), (1, 2), (3, 28)), DTYPES[0]) for row in (30, 51, 53)),
    (Spec((30, 40, 30), (1, 2), (3, 14)), DTYPES[1]),
    (Spec((20, 50, 17), (1, 2), (7, 7)), DTYPES[2]),
    (Spec((11, 50, 9), (0, 1, 2), (3, 3, 7)), DTYPES[3]),
]


def cases(seed, count):
    """Pairs of a layout and a dtype."""
    for dtype in DTYPES:
        for rows in range(2, max(16 // dtype.itemsize + 2, 7)):
            yield Spec((2 * rows + 1, 157), (0,), (rows,)), dtype
    for dtype in DTYPES[1:4]:
        for rows in (5, 7, 9):  # Tall passes, the last of which overlaps.
            yield Spec((2 * rows + 1, 16 * 9 // dtype.itemsize), (0,), (rows,)), dtype
        yield Spec((10, 40, 3, 3), (0, 1), (5, 16 // dtype.itemsize)), dtype
    for dtype in DTYPES[:4]:
        for rows in (rows for rows in (2, 4, 8, 16) if rows * dtype.itemsize <= 16):
            for columns in (160, 176, 157):  # Paired pieces, and three ways for a row to end.
                yield Spec((2 * rows + 1, columns), (1, 0), (16, rows), (1, 0)), dtype
    for dtype, rows, length in itertools.product(DTYPES[:4], (2, 3, 4), (24, 40, 56)):
        side = length // dtype.itemsize  # Short rows.
        yield Spec((6, 3 * side, rows), (0, 1), (3, side)), dtype
    for rows in range(2, 8):  # Shuffles with each number of windows.
        yield Spec((14, 40, 3), (0, 1), (rows, 2)), DTYPES[0]
    for channels, tile in ((3, 4), (3, 8), (2, 5)):  # Held shuffles, with padding and without.
        yield Spec((333, channels), (1,), (tile,)), DTYPES[0]
        yield Spec((333, channels), (1,), (tile,)), DTYPES[2]
    for channels, tile in ((3, 2), (4, 2), (4, 3), (4, 4)):
        yield Spec((3, 200, channels), (1,), (tile,)), DTYPES[0]
        yield Spec((3, 200, channels), (1,), (tile,)), DTYPES[1]
    yield Spec((70, 1024), (), (), (1, 0)), DTYPES[2]  # Crowds the cache on one side.
    yield Spec((512, 96), (), (), (1, 0)), DTYPES[2]  # On the other.
    yield Spec((1024, 1024), (), (), (1, 0)), DTYPES[2]  # On both, and takes threads.
    yield Spec((40, 33, 1024), (0, 1), (64, 32)), DTYPES[2]  # Padded rows, so the other way.
    yield Spec((64, 1024), (0,), (64,)), DTYPES[2]
    yield Spec((1000, 1024), (0,), (1024,)), DTYPES[0]
    yield Spec((60, 16, 1024), (0,), (64,), (0, 2, 1)), DTYPES[2]
    for dtype in DTYPES[:4]:
        for column in (32, 48, 56, 64, 96, 112, 200):  # Dense pieces, halves and squares.
            rows = column // dtype.itemsize
            yield Spec((2 * rows + 1, 157), (0,), (rows,)), dtype
    for dtype in DTYPES[1:3]:
        yield Spec((29, 157), (0,), (14,)), dtype
    yield Spec((25, 157), (0,), (12,)), DTYPES[1]
    yield Spec((3, 3, 135), (1, 2), (2, 2)), DTYPES[3]  # Whole lanes, in one row and its padding.
    for rows in (3, 5, 6, 7):  # Whole lanes that lie end to end, with padding rows and without.
        yield Spec((2 * rows - 1, 70), (0, 1), (rows, 2)), DTYPES[3]
    yield Spec((3, 9000), (1,), (9100,)), DTYPES[2]
    for run in range(3, 16):  # Gathers of each length, and with each count of runs after eights.
        yield Spec((2 * (run + 12) + 1, 9 * run), (0, 1), (run + 12, run)), DTYPES[0]
    for run, rows in itertools.product((3, 5, 6, 7), (16, 27)):  # Passes of several columns.
        yield Spec((rows, rows + 16, run), (), (), (1, 0, 2)), DTYPES[0]
    yield Spec((5, 7, 3, 5, 3, 7), (), (), (4, 1, 3, 0, 5, 2)), DTYPES[0]
    yield Spec((5, 7, 3, 5, 3, 7), (), (), (4, 1, 3, 0, 5, 2)), DTYPES[1]
    yield Spec((70, 130, 3, 3), (0, 1), (16, 4)), DTYPES[0]  # Relays.
    yield Spec((2, 56, 98, 5), (1, 2), (14, 14)), DTYPES[1]
    yield Spec((7, 1500, 3), (0, 2), (2, 2)), DTYPES[0]  # Short rows, padded in a shuffle.
    yield Spec((33, 500, 3), (0, 2), (16, 2)), DTYPES[0]  # And in a relay.
    yield Spec((33, 100, 8, 2), (0, 2), (4, 7)), DTYPES[0]
    yield from LISTED
    yield Spec((64, 24, 3), (), (), (1, 0, 2)), DTYPES[0]  # Permutes of 16 registers.
    yield from UNSHARED_PERMUTES
    yield Spec((14, 512), (0,), (7,)), DTYPES[0]  # Of 8.
    yield Spec((6, 1024), (0,), (2,)), DTYPES[0]  # And of 2.
    yield Spec((6, 1024), (0,), (2,)), DTYPES[1]
    yield Spec((48, 40, 3), (), (), (1, 0, 2)), DTYPES[1]
    yield Spec((32, 64, 3, 3), (0, 1), (16, 2)), DTYPES[1]
    yield Spec((40, 15, 64), (2, 1, 0), (4, 16, 3), (2, 0, 1)), DTYPES[2]
    yield Spec((700, 3), (1,), (4,)), DTYPES[4]  # Padding wider than a permute's unit.
    yield Spec((40, 600), (0, 1), (8, 250)), DTYPES[1]  # Streams that start inside a line.
    for dtype in DTYPES:
        yield Spec((3, 601), (0, 1), (7, 1203)), dtype  # Streamed padding that does so.
    rng = random.Random(seed)
    while count:
        rank = rng.randint(1, 5)
        shape = tuple(rng.choice([1, 2, 3, 5, 8, 16, 17, 31, 64, 100, 257]) for _ in range(rank))
        pos = tuple(rng.sample(range(rank), rng.randint(0, rank)))
        tiles = tuple(rng.choice([1, 2, 3, 4, 5, 8, 14, 16, 32]) for _ in pos)
        spec = Spec(shape, pos, tiles, tuple(rng.sample(range(rank), rank)))
        if np.prod(spec.packed_shape) <= 100_000:
            count -= 1
            yield spec, rng.choice([DTYPES[0], *DTYPES])


@contextlib.contextmanager
def _planning_with(*patches):
    """No cached plan crosses into the block, or out of it."""
    with contextlib.ExitStack() as stack:
        for patch in patches:
            stack.enter_context(patch)
        plan.nests.cache_clear()
        yield
    plan.nests.cache_clear()


def small_arrays_stream():
    return _planning_with(mock.patch.multiple(tuning, L3_CACHE=0, SMALLEST_DRAINED_BOX=1024))


def without_zips():
    """Leaves a zip's boxes to the networks, which otherwise get them only if they are ragged."""
    return _planning_with(
        mock.patch.object(options, "zip_block", return_value=None),
        mock.patch.object(line_drains, "zip_block", return_value=None),
    )


def without_halves():
    """Shows what Zen 5 does with an array of 12 MB where it does not stream."""
    return _planning_with(mock.patch.object(plan, "half_streamed_nests", return_value=None))


def without_lists():
    return _planning_with(mock.patch.object(plan, "faster_lists", return_value=None))


def zip_cases():
    """A layout and a dtype for each width, number of rows and order of their sets."""
    found = {}
    orders = (3, 0, 4, 1, 2), (3, 0, 1, 4, 2), (0, 3, 1, 4, 2)
    for dtype, sets, rows, columns, order in itertools.product(
        DTYPES, (1, 2), (2, 4, 8, 16), (1, 2, 4, 8, 16), orders
    ):
        spec = Spec((4, sets, rows, 256 // dtype.itemsize // columns, columns), (), (), order)
        block = plan.nests(layout_of(spec), dtype.itemsize, True, PLAIN)[0].block
        if block.is_zip:
            found[block.kind, block.width, len(block.rows), block.tail, block.length] = spec, dtype
    # In a small array, sixteen lines are zipped only if the written ones crowd a cache set.
    return [*found.values(), (Spec((512, 1024), (), (), (1, 0)), DTYPES[2])]


def operands(spec, dtype):
    """A source, a padding value with no two bytes alike, and the packed array."""
    data = np.random.default_rng(0).integers(0, 100, (*spec.shape, dtype.itemsize), np.uint8)
    x, value = (
        data.view(dtype)[..., 0],
        np.arange(101, 101 + dtype.itemsize, dtype=np.uint8).view(dtype)[0],
    )
    return x, value, spec.pack_at_once(x, value)


def layout_of(spec):
    return fit(TileStep.parse(*spec.layout), spec.shape)


def interior(spec, width, packs=True, cpu=PLAIN):
    """The nest that does most of the work."""
    return max(plan.nests(layout_of(spec), width, packs, cpu), key=lambda nest: nest.cycles())


def unpacking_block(spec, width, cpu=STREAMING):
    return interior(spec, width, False, cpu).block


def encoded_plan(layout, width, packs, cpu):
    return plan.call_attributes(layout, width, packs, cpu)["plan"]


def assert_right_by(planner, spec, dtype, monkeypatch):
    assert_moved_by(planner, jaxpack.Tiling(*spec.layout), *operands(spec, dtype), monkeypatch)


def assert_moved_by(planner, tiling, x, value, y, monkeypatch):
    directions = []

    def only_planner(layout, width, packs, cpu, may_stream):
        if may_stream:  # Intel's CPUs ask again, for a result in fresh pages.
            directions.append(packs)
        return planner(layout, width, packs, cpu)

    monkeypatch.setattr(plan, "nests", only_planner)
    with jax.enable_x64(True):
        assert_same_bits(tiling.pack(x, padding_value=value, strategy="native"), y)
        assert_same_bits(tiling.unpack(y, x.shape, strategy="native"), x)
    assert directions == [True, False]
