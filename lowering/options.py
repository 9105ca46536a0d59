"""The blocks that a box could be moved in."""

from __future__ import annotations

from collections.abc import Iterator

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import Block, Kind
from jaxpack.lowering.boxes import Box, Loop
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.gathers import gather_block
from jaxpack.lowering.networks import network_block
from jaxpack.lowering.short_rows import short_rows_block
from jaxpack.lowering.shuffles import shuffle_block
from jaxpack.lowering.zips import is_fastest, zip_block


def block_options(box: Box, width: int, packs: bool, cpu: Cpu) -> Iterator[tuple[Block, Carving]]:
    """The blocks worth weighing for a merged box. Each takes in its padded loop, if it has one."""
    carving = Carving(box)
    network = network_block(box, width, packs, cpu)
    # With AVX-512, networks and permutes already move whole lines.
    block = not cpu.has_avx512 and zip_block(carving, width)
    if block and is_fastest(block, carving, width, network and network[0]):
        yield block, carving
        return
    if not (network and cpu.has_avx512):  # Or it has wider vectors than short rows.
        network = short_rows_block(box, width) or network
    if network and not network[1].has_free_padding():
        yield network
        if network[0].length * len(network[0].rows) >= tuning.SMALLEST_NETWORK:
            return
    for carve in (shuffle_block, gather_block, _run):
        carving = Carving(box)
        block = carve(carving, width, packs)
        if block and not carving.has_free_padding():
            yield block, carving
            if carve is gather_block:
                return


def _run(carving: Carving, width: int, packs: bool) -> Block | None:
    loop = carving.run_loop(width)
    if loop and loop.padding and (not packs or loop.size * width > tuning.LONGEST_RUN):
        return None
    loop = carving.take(loop, tuning.LONGEST_RUN // width, "write") if loop else Loop(1, 0, 0)
    padding = loop.size if carving.box.is_fill else loop.padding
    return Block(Kind.RUN, (loop.size - padding) * width, tail=padding * width)
