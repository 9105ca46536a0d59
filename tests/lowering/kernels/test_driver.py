"""The kernels in a program of their own. JAXPACK_DRIVER is the command that runs it."""

import itertools
import os
import random
import shlex
import subprocess
from unittest import mock

import numpy as np
import pytest

from jaxpack.lowering import plan, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.hints import Hint
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    LISTED,
    PERMUTING,
    PLAIN,
    SQUARES,
    STAGED,
    STREAMED_SQUARES,
    STREAMING,
    cases,
    encoded_plan,
    layout_of,
    operands,
    small_arrays_stream,
    without_zips,
    zip_cases,
)
from tests.oracle import Spec

pytestmark = pytest.mark.skipif("JAXPACK_DRIVER" not in os.environ, reason="run by .ci/kernels")

CPUS = (PLAIN, PERMUTING, STREAMING)


@pytest.fixture(autouse=True, scope="module")
def _streams():
    with small_arrays_stream():
        yield


def records(layouts, most_bytes=1 << 30, cpus=CPUS):
    for spec, dtype in layouts:
        x, value, y = operands(spec, dtype)
        for packs, operand, result in ((True, x, y), (False, y, x)):
            if y.nbytes <= most_bytes:
                layout, padding = layout_of(spec), np.full(16 // dtype.itemsize, value)
                plans = (encoded_plan(layout, dtype.itemsize, packs, cpu) for cpu in cpus)
                for words in {words.tobytes(): words for words in plans}.values():
                    yield words, operand.ravel(), padding, result.ravel()


def run(all_records):
    fields = [field for record in all_records for field in record]
    data = b"".join(np.int64(field.nbytes).tobytes() + field.tobytes() for field in fields)
    done = subprocess.run(
        shlex.split(os.environ["JAXPACK_DRIVER"]), input=data, capture_output=True
    )
    assert done.returncode == 0, done.stderr.decode()
    levels, *lines = done.stdout.decode().splitlines()
    assert os.environ.get("JAXPACK_DRIVER_SIMD", "") in levels
    assert len(lines) == len(fields) // 4
    return levels.split(), [line.split() for line in lines]


def verdicts(all_records):
    return {line[0] for line in run(all_records)[1]}


@without_zips()
def plain_records(dtype, *specs):
    return list(records([(spec, np.dtype(dtype)) for spec in specs], cpus=[PLAIN]))


def levels_with_different_kernels(four_records):
    """All instruction sets, and those on which two packs differ in kernel, and two unpacks."""
    levels, lines = run(four_records)
    return levels, [
        [level for level, a, b in zip(levels, one[1:], other[1:], strict=True) if a != b]
        for one, other in (lines[::2], lines[1::2])
    ]


def pieces_of(words):
    """The table of the first nest."""
    count = 14 + words[13]
    return words[count + 1 :][: words[count]]


def reverse_columns(network_records):
    """They stay as regular, but no kernel for dense pieces takes them."""
    for words, *_ in network_records:
        pieces = pieces_of(words)
        pieces[:] = pieces.max() - pieces


def test_random_layouts_write_every_byte_rightly():
    assert verdicts(records(cases(1, 120))) == {"right"}
    with without_zips():
        assert verdicts(records(cases(1, 0), cpus=[PLAIN])) == {"right"}


def test_every_zip_writes_every_byte_rightly():
    assert verdicts(records(zip_cases(), cpus=[PLAIN, AMD_AVX2])) == {"right"}


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        *[("u1", 16), ("u2", 8), ("u2", 14), ("u4", 6), ("u8", 2)],  # Dense.
        *[("u2", 9), ("u4", 5), ("u4", 7), ("u4", 9), ("u8", 9)],  # Tall.
    ],
)
def test_pieces_that_lie_end_to_end_get_a_kernel_of_their_own(dtype, rows):
    both = plain_records(dtype, *[Spec((rows, 128), (0,), (rows,))] * 2)
    for words, *_ in both[2:]:
        pieces = pieces_of(words)
        pieces[[0, 1]] = pieces[[1, 0]]
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels, levels]


@pytest.mark.parametrize(("width", "rows"), [(2, 9), (4, 5), (4, 7), (4, 9), (8, 9)])
def test_tall_columns_get_a_kernel_of_their_own_though_their_lanes_are_scattered(width, rows):
    both = plain_records(f"u{width}", *[Spec((rows, 128), (0,), (rows,))] * 2)
    for words, *_ in both:
        lanes = pieces_of(words).reshape(-1, 16 // width)
        lanes[:] = lanes[::-1]  # They are then no longer dense.
    for words, *_ in both[2:]:
        pieces = pieces_of(words)
        pieces[[0, 1]] = pieces[[1, 0]]
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels, levels]


@pytest.mark.parametrize(
    ("width", "rows"), [*itertools.product([1, 2, 4, 8], [5, 7, 9]), (8, 12), (8, 14), (8, 16)]
)
def test_odd_and_long_columns_need_no_table_only_when_they_are_stored(width, rows):
    both = plain_records(f"u{width}", *[Spec((rows, 128), (0,), (rows,))] * 2)
    assert verdicts(both) == {"right"}
    for words, *_ in both[2:]:
        # Lanes in reverse are as regular for every other kernel.
        lanes = pieces_of(words).reshape(-1, min(rows, 16 // width))
        lanes[:] = lanes[::-1]
    levels, differing = levels_with_different_kernels(both)
    is_long = rows * width > 64
    expected = [
        level
        for level in levels
        if not is_long or level == "avx2" or (rows % 2 and level.startswith("avx512"))
    ]
    assert differing == [expected, []]


@pytest.mark.parametrize("rows", [2, 3, 5, 6, 7])
def test_a_few_rows_of_whole_lanes_get_a_kernel_of_their_own_without_avx512(rows):
    both = plain_records("u8", *[Spec((rows, 66), (0, 1), (rows, 2))] * 2)
    assert verdicts(both) == {"right"}
    for words, *_ in both[2:]:
        assert (words[5], words[13]) == (16, rows)
        pieces = pieces_of(words)
        pieces[[0, 1]] = pieces[[1, 0]]
    levels, differing = levels_with_different_kernels(both)
    # AVX-512 hands fewer than four rows to AVX2.
    expected = [level for level in levels if rows < 4 or not level.startswith("avx512")]
    assert differing == [expected, expected]


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [*itertools.product(["u1", "u2", "u4"], [2, 3, 4]), ("u8", 3), ("u8", 4)],
)
def test_short_rows_get_a_kernel_for_each_number_of_passes(dtype, rows):
    sides = (length // np.dtype(dtype).itemsize for length in (40, 24))
    both = plain_records(dtype, *(Spec((6, 3 * side, rows), (0, 1), (3, side)) for side in sides))
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels, levels]


@pytest.mark.parametrize("run", [3, 5, 6, 7])
def test_a_gather_that_steps_along_its_rows_gets_a_kernel_for_several_columns(run):
    both = plain_records("u1", *[Spec((32, 32, run), (), (), (1, 0, 2))] * 2)
    for words, *_ in both[2:]:
        assert (words[4], words[-2]) == (Kind.GATHER, run)
        words[-2] -= 1  # What each step reads.
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels, levels]


def test_shuffles_whose_tables_fit_in_registers_get_a_kernel_of_their_own():
    # The shorter array is one long block, with as many windows.
    specs = (Spec((pixels, 3), (1,), (4,)) for pixels in (1024, 48))
    levels, differing = levels_with_different_kernels(plain_records("u1", *specs))
    assert differing == [levels, levels]


@pytest.mark.parametrize(
    ("dtype", "columns", "rows"), [("u1", 16, 4), ("u1", 16, 16), ("u2", 32, 2), ("u4", 16, 2)]
)
def test_scattered_pieces_that_lie_in_pairs_move_as_whole_vectors_of_avx2(dtype, columns, rows):
    both = plain_records(dtype, *[Spec((2 * rows, 256), (1, 0), (columns, rows), (1, 0))] * 2)
    for words, *_ in both[2:]:
        pieces = pieces_of(words)
        pieces[[0, 1]] = pieces[[1, 0]]
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[level for level in levels if level == "avx2"]] * 2


@pytest.mark.parametrize(("dtype", "rows"), [("u4", 16), ("u8", 8)])
def test_dense_pieces_of_one_line_get_a_kernel_of_their_own_with_avx2(dtype, rows):
    both = plain_records(dtype, *[Spec((rows, 80), (0,), (rows,))] * 2)
    for words, *_ in both[2:]:
        pieces = pieces_of(words)
        pieces[[0, 1]] = pieces[[1, 0]]
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[level for level in levels if level == "avx2"]] * 2


@pytest.mark.parametrize(("dtype", "rows"), [("u1", 64), ("u2", 32), ("u4", 16), ("u8", 8)])
def test_columns_of_whole_vectors_are_moved_in_squares(dtype, rows):
    whole, ragged = (Spec((count, 193), (0,), (count,)) for count in (rows, rows + 1))
    levels, differing = levels_with_different_kernels(plain_records(dtype, whole, ragged))
    assert differing == [levels[1:], levels[1:]]  # The first has vectors of one lane.


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
def test_uneven_columns_of_more_than_three_lanes_move_in_halves_with_avx512(dtype):
    counts = (column // np.dtype(dtype).itemsize for column in (72, 40))
    both = plain_records(dtype, *(Spec((rows, 129), (0,), (rows,)) for rows in counts))
    reverse_columns(both)
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[level for level in levels if level.startswith("avx512")]] * 2


def test_half_lines_are_moved_in_no_more_rows_than_a_cache_set_holds():
    crowded, spread = (Spec((32, columns), (0,), (32,)) for columns in (2048, 2176))
    levels, differing = levels_with_different_kernels(plain_records("u2", crowded, spread))
    assert differing == [[level for level in levels if level == "avx2"]] * 2


@pytest.mark.parametrize(
    ("dtype", "rows"),
    [
        *[("u1", 32), ("u2", 32), ("u4", 32), ("u8", 12), ("u4", 30)],  # Squares.
        *[("u1", 24), ("u2", 24), ("u4", 10)],  # Single lanes.
        ("c16", 8),
    ],
)
def test_passes_that_are_all_alike_get_a_kernel_of_their_own_with_avx2(dtype, rows):
    columns = 160 // np.dtype(dtype).itemsize + 1
    both = plain_records(dtype, *[Spec((rows, columns), (0,), (rows,))] * 2)
    assert verdicts(both) == {"right"}
    reverse_columns(both)
    for words, *_ in both[2:]:
        last_row = 13 + words[13]
        words[[last_row - 1, last_row]] = words[[last_row, last_row - 1]]
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[level for level in levels if level == "avx2"]] * 2


def test_networks_whose_rows_or_columns_span_two_loops_are_moved_rightly():
    specs = [
        Spec((planes, rows, columns), (0, 1), (planes, tile))
        for planes, rows, tile in [(16, 4, 2), (15, 4, 2), (11, 6, 3), (5, 16, 8), (3, 40, 20)]
        for columns in (32, 37, 48, 71)
    ]
    specs += [Spec((34, 3, side), (0,), (34,), (0, 2, 1)) for side in (8, 12, 16, 33)]
    for dtype in ("u1", "u2", "u4", "u8"):
        assert verdicts(plain_records(dtype, *specs)) == {"right"}


def test_a_zip_that_streams_has_a_kernel_of_its_own_with_avx2():
    both = list(records([next(iter(zip_cases()))] * 2, cpus=[AMD_AVX2]))
    for words, *_ in both[2:]:
        assert words[4] in (Kind.ZIP, Kind.UNZIP)
        words[8] ^= Hint.STREAMS
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels[1:], levels[1:]]  # AVX-512 hands its zips to AVX2.


def test_a_zip_whose_offsets_are_no_sums_of_its_steps_is_refused():
    def corruptions(words, *buffers):
        lines = words[13]
        for at in (14, 15 + lines, 13 + lines, 14 + 2 * lines):  # Each table's first and last.
            copy = words.copy()
            copy[at] += 1 if copy[at] == 0 else -1
            yield copy, *buffers

    planned = records(zip_cases(), cpus=[PLAIN])
    originals = [r for r in planned if r[0][4] in (Kind.ZIP, Kind.UNZIP) and r[0][13] > 2]
    assert verdicts(c for record in originals for c in corruptions(*record)) == {"refused"}


def test_a_list_that_miscounts_or_leaves_the_buffers_is_refused():
    def corruptions(words, operand, padding, result):
        counts = 15 + words[13]
        for at, change in [
            (counts, 1),
            (counts, -1),
            (counts + 11, 1 << 62),
            (14, operand.nbytes),  # Where the first move reads.
            (14, result.nbytes << 32),  # Where it writes.
            (14, -(1 << 63)),
            (6, 1),  # How many bytes a block writes.
        ]:
            copy = words.copy()
            copy[at] += change
            yield copy, operand, padding, result

    originals = [record for record in records(LISTED, cpus=[PLAIN]) if record[0][4] == Kind.LIST]
    assert verdicts(originals) == {"right"}
    assert verdicts(c for record in originals for c in corruptions(*record)) == {"refused"}


@pytest.mark.parametrize("columns", [1024, 1026])  # The second crowds only by straddling lines.
def test_a_hint_also_spreads_stores_of_whole_lines(columns):
    both = plain_records("u4", *[Spec((16, columns), (0,), (16,))] * 2)
    for words, *_ in both[2:]:
        words[8] = Hint.FEW_ROWS
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[], [level for level in levels if level.startswith("avx512")]]


def test_a_permute_that_streams_has_a_kernel_of_its_own():
    both = list(records([(Spec((96, 256), (0,), (4,)), np.dtype("u2"))] * 2, cpus=[STREAMING]))
    for words, *_ in both[2:]:
        assert (words[4], words[8] & Hint.STREAMS) == (Kind.PERMUTE, Hint.STREAMS)
        words[8] ^= Hint.STREAMS
    levels, differing = levels_with_different_kernels(both)
    assert differing == [[level for level in levels if level.startswith("avx512")]] * 2


def staged_records(layouts, streams, cpu=STREAMING):
    with mock.patch.object(tuning, "L3_CACHE", 0 if streams else 1 << 30):
        plan.nests.cache_clear()
        found = list(records(layouts, cpus=[cpu]))
    plan.nests.cache_clear()
    return found


def test_staged_networks_write_every_byte_rightly():
    both = staged_records(STAGED, streams=False) + staged_records(STREAMED_SQUARES, streams=True)
    assert verdicts(both) == {"right"}


@pytest.mark.parametrize(
    ("dtype", "rows", "columns", "streams"),
    [
        *[("u1", rows, 4096, False) for rows in (16, 32, 64)],
        *[("u2", 32, 2048, False), ("u4", 32, 1024, False)],
        *[("u1", 64, columns, True) for columns in (64, 256)],
        *[("u2", 32, columns, True) for columns in (32, 128)],
    ],
)
def test_a_staged_network_has_a_kernel_of_its_own_with_avx512(dtype, rows, columns, streams):
    layout = Spec((2 * rows, columns), (0,), (rows,)), np.dtype(dtype)
    words, *buffers = staged_records([layout], streams)[-1]
    assert Hint.STAGED in Hint(int(words[8]))
    levels, staging = levels_that_stage(words, *buffers)
    # AVX2 has some of these shapes too.
    has_square = rows >= 32 and dtype != "u4" and words[6] == 256
    expected = {"avx512", "avx512vbmi", *["avx2"] * int(has_square)}
    assert staging == expected & set(levels)


@pytest.mark.parametrize(("spec", "dtype", "streams"), SQUARES)
def test_a_staged_square_has_a_kernel_of_its_own_with_avx2(spec, dtype, streams):
    both = staged_records([(spec, dtype)], streams, AMD_AVX2)
    assert verdicts(both) == {"right"}
    # The driver names the kernel of a plan's first nest, so this layout has no edges.
    rows, columns = spec.shape
    whole = Spec((rows - rows % spec.tiles[0], round(columns / 1024) * 1024), *spec.layout)
    exact = staged_records([(whole, dtype)], streams, AMD_AVX2)
    staged = [record for record in exact if Hint.STAGED in Hint(int(record[0][8]))]
    assert staged
    for record in staged:
        levels, staging = levels_that_stage(*record)
        assert ("avx2" in staging) == ("avx2" in levels)


def levels_that_stage(words, *buffers):
    """All instruction sets, and those on which the hint changes the kernel."""
    unstaged = words.copy()
    unstaged[8] ^= Hint.STAGED
    both = [(each, *buffers) for each in (words, words, unstaged, unstaged)]
    levels, (differing, _) = levels_with_different_kernels(both)
    return levels, set(differing)


def test_prefetches_follow_the_blocks_past_the_end_of_a_loop():
    with mock.patch.multiple(tuning, L2_CACHE=0, PREFETCH_DISTANCE=256):
        leaping = [record for record in records(cases(6, 30), 200_000) if record[0][12]]
    assert {0, 1, 2} <= {words[11] for words, *_ in leaping}  # The loop that leaps.
    assert verdicts(leaping) == {"right"}


@pytest.mark.parametrize(
    ("hint", "side"), [(Hint.NEAR, Hint.READS), (Hint.FAR_WRITES, Hint.WRITES)]
)
def test_a_hint_gives_runs_a_kernel_that_prefetches_into_another_cache(hint, side):
    both = plain_records("u4", *[Spec((256, 1024), (0, 1), (8, 32))] * 2)
    for (words, *_), hints in zip(both, (0, 0, hint, hint), strict=True):
        words[8] = hints | side
    levels, differing = levels_with_different_kernels(both)
    assert differing == [levels, levels]


def test_corrupt_plans_are_refused():
    rng = random.Random(2)

    def corruptions(words, operand, padding, result):
        def changed(position, word):
            copy = words.copy()
            copy[position] = word
            return copy, operand, padding, result

        yield words[: rng.randrange(len(words))], operand, padding, result
        yield np.append(words, [rng.randrange(4)] * rng.randint(1, 20)), operand, padding, result
        yield words, operand, padding, result[1:]
        yield words, operand, padding, np.append(result, result[:1])
        yield words, operand[:0], padding, result
        yield changed(0, 1)  # The format.
        yield changed(4, rng.randint(len(Kind), 99))  # The first nest's kind.
        yield changed(9, operand.nbytes + 1)  # Where it reads.
        yield changed(10, result.nbytes)  # Where it writes.
        yield changed(11, 64)  # The loop that its prefetches follow.
        yield changed(12, result.nbytes)  # How many steps of it they leap.
        yield changed(-3, words[-3] + rng.randint(1, 9))  # The size of the last loop.
        yield changed(rng.choice([*range(14), -3, -2, -1]), rng.choice([-2, -(2**63), 2**63 - 1]))

    originals = records(cases(3, 60), 20_000)
    assert verdicts(c for record in originals for c in corruptions(*record)) == {"refused"}


def test_any_changed_word_is_refused_or_stays_inside_the_buffers():
    rng = random.Random(4)

    def mutants(words, *buffers):
        for _ in range(20):
            copy = words.copy()
            at = rng.choice([rng.randrange(len(words)), rng.randrange(16), -rng.randint(1, 9)])
            copy[at] = rng.choice(
                [-1, 0, 1, copy[at] ^ (1 << rng.randrange(6)), 1 << rng.randrange(63)]
            )
            yield copy, *buffers

    originals = *records(cases(5, 60), 100_000), *records(zip_cases(), cpus=[AMD_AVX2])
    originals += tuple(records(LISTED, cpus=[PLAIN]))
    assert "refused" in verdicts(m for record in originals for m in mutants(*record))
