from jaxpack.lowering import plan
from jaxpack.lowering.cpu import ZEN_4, Cpu
from jaxpack.lowering.hints import Hint, hints_for, prefetch_leap
from tests.lowering.kernel_cases import (
    AMD_AVX2,
    PERMUTING,
    PLAIN,
    STREAMING,
    encoded_plan,
    layout_of,
    without_halves,
)
from tests.oracle import Spec

BOTH = Hint.READS | Hint.WRITES


def first_hints(spec, cpu, packs=True):
    return Hint(int(encoded_plan(layout_of(spec), 4, packs, cpu)[8]))


def test_only_large_arrays_prefetch_and_newer_cores_only_larger_ones_on_both_sides():
    def sides(rows):
        spec = Spec((rows, 1024), (0, 1), (8, 32))
        return [first_hints(spec, cpu) & BOTH for cpu in (PLAIN, PERMUTING, STREAMING)]

    assert not any(sides(64))
    assert sides(256) == [BOTH, Hint.WRITES, 0]
    assert sides(1024) == [BOTH, Hint.WRITES, Hint.READS]
    assert sides(3072) == [BOTH] * 3


@without_halves()
def test_zen_5_prefetches_writes_into_the_l1_cache_unless_they_crowd_it_or_stream():
    def is_far(rows, columns, cpu=STREAMING):
        return Hint.FAR_WRITES in first_hints(Spec((rows, columns), (0,), (16,)), cpu, packs=False)

    assert not is_far(3008, 1008)
    assert is_far(3008, 1024) and is_far(6016, 1008) and is_far(3008, 1008, Cpu(1, ZEN_4))


def test_on_zen_5_a_relay_prefetches_its_writes_from_a_smaller_size():
    def sides(rows, cpu):
        panels = layout_of(Spec((rows, 4096), (0,), (24,)))
        assert plan.nests(panels, 1, False, cpu)[0].legs
        return Hint(int(encoded_plan(panels, 1, False, cpu)[8])) & BOTH

    assert sides(1536, STREAMING) == BOTH
    assert sides(1032, STREAMING) == sides(1536, AMD_AVX2) == Hint.READS
    assert not sides(1032, AMD_AVX2)


def test_other_hints_are_for_amd_cores_and_blocks_whose_reads_stay_in_cache():
    def others(cpu, packs):
        return first_hints(Spec((1024, 1024), (0, 1), (16, 1)), cpu, packs) & ~BOTH

    assert others(STREAMING, packs=False) == Hint.FAR_WRITES | Hint.FEW_ROWS | Hint.NEAR
    assert others(Cpu(1, ZEN_4), packs=False) == Hint.FAR_WRITES | Hint.FEW_ROWS
    assert not others(PERMUTING, packs=False)
    assert not others(STREAMING, packs=True)
    assert others(Cpu(1, ZEN_4), packs=True) == Hint.FAR_WRITES


def test_zen_4_prefetches_the_reads_of_a_permute_into_the_l1_cache():
    def hints(tile):
        return first_hints(Spec((1024, 1000), (0, 1), tile), Cpu(1, ZEN_4))

    assert Hint.NEAR in hints((2, 2))
    assert Hint.NEAR not in hints((8, 200))


def test_a_leg_does_not_prefetch_its_next_tile_over_the_scratch_buffer():
    relay = plan.nests(layout_of(Spec((4000, 4000), (0, 1), (20, 1))), 4, True, STREAMING)[0]
    assert hints_for(relay.legs[0].block, True, STREAMING) == Hint.FAR_WRITES | Hint.FEW_ROWS


def test_a_short_loop_leaves_the_leap_to_the_one_outside_it():
    def leap(rows):
        (nest,) = plan.nests(layout_of(Spec((512, 1024), (0, 1), (rows, 32))), 4, True, PLAIN)
        return prefetch_leap(nest, nest.moved, PLAIN)

    assert (leap(32), leap(8)) == ((0, 16), (1, 2))  # Each is 2 KB of runs.


def test_the_plan_counts_the_leaping_loop_from_the_outermost():
    words = encoded_plan(layout_of(Spec((512, 1024), (0, 1), (32, 32))), 4, True, PLAIN)
    assert words[11:13].tolist() == [2, 16]


def test_arrays_that_come_from_memory_prefetch_further_ahead():
    def distance(pixels):
        (nest,) = plan.nests(layout_of(Spec((pixels, 3), (1,), (4,))), 1, True, PERMUTING)
        return prefetch_leap(nest, nest.moved, PERMUTING)[1] * nest.block_bytes

    assert (distance(1 << 20), distance(4 << 20)) == (2048, 8192)


def test_on_amd_a_permute_that_sweeps_many_rows_prefetches_along_them():
    def leap(tiles, cpu):
        (nest,) = plan.nests(layout_of(Spec((2048, 512), (1, 0), tiles, (1, 0))), 4, False, cpu)
        return len(nest.block.rows) * nest.loops[0].size, prefetch_leap(nest, nest.moved, cpu)

    assert leap((2, 2), STREAMING) == (128, (1, 2))
    assert leap((2, 2), PERMUTING) == (128, (0, 4))


def test_zen_5_prefetches_further_ahead_of_long_runs():
    def distance(columns, cpu):
        (nest,) = plan.nests(layout_of(Spec((1024, 1024), (0, 1), (256, columns))), 4, True, cpu)
        return prefetch_leap(nest, nest.moved, cpu)[1] * nest.block_bytes

    assert (distance(32, STREAMING), distance(32, Cpu(1, ZEN_4))) == (4096, 2048)


@without_halves()
def test_zen_3_prefetches_less_far_ahead_of_memory_unless_it_streams():
    def distance(rows, cpu):
        (nest,) = plan.nests(layout_of(Spec((rows, 4096), (0, 1), (64, 256))), 4, True, cpu)
        return prefetch_leap(nest, nest.moved, cpu)[1] * nest.block_bytes

    assert distance(768, AMD_AVX2) == 3072
    assert distance(2048, AMD_AVX2) == distance(768, STREAMING) == 8192


def test_zen_3_prefetches_nothing_for_a_network_of_up_to_5_mb():
    def sides(rows, cpu):
        return first_hints(Spec((rows, 1000), (0, 1), (6, 1)), cpu) & BOTH

    assert (sides(1200, AMD_AVX2), sides(3000, AMD_AVX2), sides(1200, PLAIN)) == (0, BOTH, BOTH)
    assert sides(1500, AMD_AVX2) == Hint.READS
