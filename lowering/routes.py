"""Choosing how a box moves: in plain blocks, in permutes or in relays."""

from __future__ import annotations

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import LANE, Block, Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.cpu import ZEN_5, Cpu
from jaxpack.lowering.gathers import moves_columns
from jaxpack.lowering.nests import Nest, box_nests, direct_nest, permute_cycles, total_cycles
from jaxpack.lowering.permutes import permute_block
from jaxpack.lowering.relays import two_leg_relay
from jaxpack.lowering.rounds import MOST_WINDOWS, registers_for

# Two whole windows in, and two out.
_FASTEST_PERMUTE = permute_cycles(2, 2, 2) / 128


def fastest_nests(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    fastest, size = unrelayed_nests(box, width, packs, cpu), width * box.points()
    if box.is_fill or size < tuning.RELAY or total_cycles(fastest) < tuning.SLOW_BLOCK * size:
        return fastest
    if box.has_padding:
        nests, rest = [], list(boxes.without_padded_loop(box, writes_padding=packs))
    elif relay := two_leg_relay(boxes.merged(box), width, cpu):
        nests, rest = [relay[0]], relay[1]
    else:
        return fastest
    nests += [nest for part in rest for nest in fastest_nests(part, width, packs, cpu)]
    return min(fastest, nests, key=total_cycles)


def unrelayed_nests(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    """Moves the padding with its elements, unless they move much faster without it."""
    together = _blocks_or_permutes(box, width, packs, cpu)
    if not box.has_padding:
        return together
    parts = boxes.without_padded_loop(box, writes_padding=packs)
    apart = [nest for part in parts for nest in _blocks_or_permutes(part, width, packs, cpu)]
    padding = max(loop.padding * loop.write for loop in box.loops)
    # Padding of exactly one line usually has that line to itself.
    shares_lines = padding < tuning.SHARING_PADDING and padding != tuning.CACHE_LINE
    second_pass = tuning.SECOND_PASS_COST if packs and shares_lines else 1
    return apart if second_pass * total_cycles(apart) < total_cycles(together) else together


def _blocks_or_permutes(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    plain, size = list(box_nests(box, width, packs, cpu)), width * box.points()
    could_gain = size >= tuning.SMALLEST_PERMUTED and total_cycles(plain) > _FASTEST_PERMUTE * size
    if box.is_fill or not (cpu.has_avx512 and could_gain):
        return plain
    if _moves_lines(plain[0].block) or _moves_long_runs(plain[0].block, cpu):
        return plain
    chosen = permute_block(boxes.merged(box), width, packs, cpu.narrowest_permute)
    if chosen is None:
        return plain
    rest = (n for part in chosen[1].leftovers for n in unrelayed_nests(part, width, packs, cpu))
    permuted = [direct_nest(*chosen, width, packs, cpu), *rest]
    cycles = total_cycles(permuted) * _permute_handicap(chosen[0], cpu)
    if moves_columns(plain[0].block, plain[0].loops[0]):
        cycles /= tuning.COLUMNS_BESIDE_PERMUTE
    return permuted if cycles < total_cycles(plain) else plain


def _permute_handicap(block: Block, cpu: Cpu) -> float:
    if cpu.amd_family >= ZEN_5 and boxes.crowding(block.pieces, block.length) > tuning.CACHE_WAYS:
        return tuning.CROWDED_PERMUTE_COST
    is_largest = registers_for(max(len(block.rows), len(block.pieces))) == MOST_WINDOWS
    is_slow = is_largest and block.width < tuning.WORD and not cpu.is_amd
    return tuning.NARROW_PERMUTE_COST if is_slow else 1


def _moves_lines(block: Block) -> bool:
    """Whether a network needs no more shuffles than a permute. Its larger block then wins."""
    shortest = min(block.length, len(block.rows) * block.width)
    # Whole lanes from memory are faster in a permute, which reads fewer rows at once.
    return block.is_network and tuning.WORD <= block.width < LANE and shortest >= tuning.CACHE_LINE


def _moves_long_runs(block: Block, cpu: Cpu) -> bool:
    """Intel's cores move such runs faster than a permute's windows, which cross more lines."""
    return block.kind is Kind.RUN and block.length > LANE and not cpu.is_amd
