"""Choosing how a box moves: in plain blocks, in permutes or in relays."""

from __future__ import annotations

from jaxpack.lowering import boxes, tuning
from jaxpack.lowering.blocks import Kind
from jaxpack.lowering.boxes import Box
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.nests import Nest, box_nests, nest_around, permute_cycles, total_cycles
from jaxpack.lowering.permutes import permute_block
from jaxpack.lowering.relays import two_leg_relay

# Two whole windows in, and two out.
_FASTEST_PERMUTE = permute_cycles(2, 2) / 128


def fastest_nests(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    fastest, size = unrelayed_nests(box, width, packs, cpu), width * box.points()
    if box.is_fill or size < tuning.RELAY or total_cycles(fastest) < tuning.SLOW_BLOCK * size:
        return fastest
    if any(loop.padding for loop in box.loops):
        nests, rest = [], list(boxes.without_padded_loop(box, writes_padding=packs))
    elif relay := two_leg_relay(boxes.merged(box), width):
        nests, rest = [relay[0]], relay[1]
    else:
        return fastest
    nests += [nest for part in rest for nest in fastest_nests(part, width, packs, cpu)]
    return min(fastest, nests, key=total_cycles)


def unrelayed_nests(box: Box, width: int, packs: bool, cpu: Cpu) -> list[Nest]:
    plain, size = list(box_nests(box, width, packs)), width * box.points()
    could_gain = size >= tuning.SMALLEST_PERMUTED and total_cycles(plain) > _FASTEST_PERMUTE * size
    if box.is_fill or not (cpu.narrowest_permute and could_gain):
        return plain
    if chosen := permute_block(boxes.merged(box), width, packs, cpu.narrowest_permute):
        nests, rest = [nest_around(*chosen, width)], chosen[1].leftovers
    elif any(loop.padding for loop in box.loops):
        nests, rest = [], list(boxes.without_padded_loop(box, writes_padding=packs))
    else:
        return plain
    nests += [nest for part in rest for nest in unrelayed_nests(part, width, packs, cpu)]
    permutes = any(nest.block.kind is Kind.PERMUTE for nest in nests)
    return min(plain, nests, key=total_cycles) if permutes else plain
