from jaxpack.lowering import plan
from jaxpack.lowering.cpu import ZEN_4, Cpu
from jaxpack.lowering.hints import Hint, hints_for
from tests.lowering.kernel_cases import PERMUTING, PLAIN, STREAMING, layout_of
from tests.oracle import Spec


def first_nest(spec, cpu, width=4, packs=True):
    """Its hints, and whether it prefetches reads and writes."""
    words = plan.encoded_plan(layout_of(spec), width, packs, cpu)
    return Hint(int(words[8])), [bool(distance) for distance in words[11:13]]


def test_only_large_arrays_prefetch_and_newer_cores_only_larger_ones_on_both_sides():
    def prefetches(rows, cpu):
        return first_nest(Spec((rows, 1024), (0, 1), (8, 32)), cpu)[1]

    assert prefetches(64, PLAIN) == prefetches(64, STREAMING) == [False, False]
    assert prefetches(1024, PLAIN) == [True, True]
    assert prefetches(1024, STREAMING) == [True, False]
    assert prefetches(1024, PERMUTING) == [False, True]
    assert prefetches(3072, STREAMING) == prefetches(3072, PERMUTING) == [True, True]


def test_hints_are_for_amd_cores_and_blocks_whose_reads_stay_in_cache():
    panels = Spec((1024, 1024), (0, 1), (16, 1))
    assert first_nest(panels, STREAMING, packs=False)[0] == ~Hint(0)
    assert first_nest(panels, Cpu(1, ZEN_4), packs=False)[0] == ~Hint.NEAR
    assert not first_nest(panels, PERMUTING, packs=False)[0]
    assert first_nest(panels, STREAMING)[0] == Hint.FAR_WRITES


def test_a_leg_does_not_prefetch_its_next_tile_over_the_scratch_buffer():
    (relay,) = plan.nests(layout_of(Spec((4096, 4000), (0, 1), (16, 1))), 4, True, STREAMING)
    assert hints_for(relay.legs[0].block, True, STREAMING) == ~Hint.NEAR


def test_a_loop_of_few_prefetch_distances_prefetches_for_its_next_sweep():
    def ahead(columns):
        spec = Spec(((10 << 20) // columns, columns), (0, 1), (16, 2))
        return plan.nests(layout_of(spec), 1, True, Cpu(1, ZEN_4))[0].ahead

    assert ahead(1024) == (16 * 1024, 16 * 1024)
    assert ahead(8192) == (512, 8192)


def test_a_relay_in_a_short_loop_prefetches_for_its_next_sweep():
    layout = layout_of(Spec((16384, 384), (0, 1), (16, 1)))
    (relay,) = plan.nests(layout, 4, True, STREAMING)
    inner, outer = relay.loops
    assert inner.size < 4
    assert relay.legs[0].ahead == (outer.read, 0)


def test_arrays_that_come_from_memory_prefetch_further_ahead():
    def write_ahead(pixels):
        (nest,) = plan.nests(layout_of(Spec((pixels, 3), (1,), (4,))), 1, True, PERMUTING)
        return nest.ahead[1]

    assert (write_ahead(1 << 20), write_ahead(4 << 20)) == (2048, 8192)


def test_long_runs_prefetch_the_next_row_unless_a_row_is_too_long():
    def ahead(columns):
        spec = Spec((512, columns), (1, 0), (48, 1), (1, 0))
        (nest,) = plan.nests(layout_of(spec), 4, False, PLAIN)
        return nest.ahead

    assert ahead(48 * 40) == (192, 192 * 40)
    assert ahead(48 * 400) == (43 * 512 * 192, 43 * 192)
