"""Permute blocks: any tile of up to 1 KB, rearranged in registers.

Each side of the tile is covered by windows of at most one vector. The search ranks
tiles by their instructions for each byte, and takes the first that the rounds can move.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from jaxpack.lowering import tuning
from jaxpack.lowering.blocks import Block, Kind, ints
from jaxpack.lowering.boxes import PADDING_ROW, Box, Loop, Side, offsets, seen_from
from jaxpack.lowering.carving import Carving
from jaxpack.lowering.nests import permute_cycles
from jaxpack.lowering.rounds import MOST_WINDOWS, WINDOW, registers_for, round_indices, table_counts

_WIDEST_UNIT = 4
_LARGEST_TILE = WINDOW * MOST_WINDOWS

_Tile: TypeAlias = dict[Loop, int]  # How many steps of each loop.


class _Cover(NamedTuple):
    """One side of a tile: `runs` of `span` contiguous bytes, each under `cuts` windows."""

    runs: int
    span: int
    cuts: int

    @property
    def windows(self) -> int:
        return self.runs * self.cuts


class _Candidate(NamedTuple):
    cycles_per_byte: float
    tile: _Tile
    read: _Cover
    write: _Cover
    tables: int


def permute_block(
    box: Box, width: int, packs: bool, narrowest: int, in_lines: bool = False
) -> tuple[Block, Carving] | None:
    """The fastest permute for a merged box, if it moves no unit under `narrowest` bytes.

    With `in_lines`, each of its stores is one aligned cache line.
    """
    found = _search(box, width, packs, narrowest, in_lines)
    return found and (found[0], _carved(box, found[1]))


@functools.lru_cache(maxsize=16)  # A box is planned again if it streams.
def _search(
    box: Box, width: int, packs: bool, narrowest: int, in_lines: bool
) -> tuple[Block, _Tile] | None:
    ranked = _ranked(box, width, packs)
    fitting = (each for each in ranked if not in_lines or _writes_lines(box, each))
    for candidate in itertools.islice(fitting, tuning.PERMUTE_TRIES):
        unit, loops = _in_units(_carved(box, candidate.tile).taken, width)
        if unit >= narrowest and (block := _block(candidate, loops, unit, width, packs)):
            return block, candidate.tile
    return None


@functools.lru_cache(maxsize=16)  # A box that streams may be searched again, for whole lines.
def _ranked(box: Box, width: int, packs: bool) -> tuple[_Candidate, ...]:
    return tuple(sorted(_candidates(box, width, packs), key=lambda each: each.cycles_per_byte))


def _writes_lines(box: Box, candidate: _Candidate) -> bool:
    _, span, cuts = candidate.write
    strides = (loop.write for loop in box.loops if loop.write >= span)
    is_aligned = math.gcd(box.write, *strides) % tuning.CACHE_LINE == 0
    return span == cuts * tuning.CACHE_LINE and is_aligned


def _carved(box: Box, tile: _Tile) -> Carving:
    carving = Carving(box)
    for loop, steps in tile.items():
        carving.take_exactly(loop, steps)
    return carving


def _candidates(box: Box, width: int, packs: bool) -> Iterator[_Candidate]:
    padding_rows = int(packs and box.has_padding)
    for tile in _tiles(box, width, packs):
        reads, writes = (_covers(tile, side, width, packs) for side in ("read", "write"))
        registers = registers_for(max(reads[0].windows + padding_rows, writes[0].windows))
        if registers > MOST_WINDOWS:
            continue
        left_over = sum(loop.size % steps / loop.size for loop, steps in tile.items())
        per_byte = (1 + tuning.LEFTOVER_COST * left_over) / (writes[0].runs * writes[0].span)
        is_half = any(loop.size == 2 * steps for loop, steps in tile.items())
        looping = tuning.HALVED_LOOP_CYCLES if is_half and registers == 2 else 0
        for read, write, tables in itertools.product(
            _within(reads, registers - padding_rows),
            _within(writes, registers),
            table_counts(registers),
        ):
            cycles = permute_cycles(read.windows + padding_rows, write.windows, tables)
            yield _Candidate((cycles + looping) * per_byte, tile, read, write, tables)


def _tiles(box: Box, width: int, packs: bool) -> Iterator[_Tile]:
    """A contiguous stretch of each side, together. Any padded loop is in it, whole."""
    stretches = _stretches(box, "read", width, packs), _stretches(box, "write", width, packs)
    for counts in dict.fromkeys(
        tuple(max(read.get(loop, 1), write.get(loop, 1)) for loop in box.loops)
        for read, write in itertools.product(*stretches)
    ):
        tile = {loop: steps for loop, steps in zip(box.loops, counts, strict=True) if steps > 1}
        has_padding = all(loop in tile for loop in box.loops if loop.padding)
        if has_padding and width * math.prod(counts) <= _LARGEST_TILE:
            yield tile


def _stretches(box: Box, side: Side, width: int, packs: bool) -> Iterator[_Tile]:
    """Ever longer tiles that are contiguous on `side`."""
    carving, span = Carving(box), width
    while span < _LARGEST_TILE and (loop := carving.next_loop(side, span)):
        whole = {taken: taken.size for taken in carving.taken}
        for steps in () if loop.padding else _step_counts(loop.size, span):
            yield whole | {loop: steps}
        yield whole | {loop: carving.take_exactly(loop, loop.size).size}
        span *= seen_from(side, loop, packs).size


def _step_counts(size: int, stride: int) -> list[int]:
    """Counts that fill windows or registers, and those just below that divide `size`."""
    counts = {length // stride for length in tuning.PERMUTE_SPANS} | {2, 4, 8, 16, 32}
    counts |= {next((n for n in range(c, c * 2 // 3, -1) if size % n == 0), c) for c in counts}
    return sorted(count for count in counts if 1 < count < size)


def _covers(tile: _Tile, side: Side, width: int, packs: bool) -> tuple[_Cover, _Cover]:
    """The fewest windows, and windows that each hold whole loops."""
    runs, span, whole_loops = 1, width, width
    for loop in sorted(tile, key=lambda loop: getattr(loop, side)):
        steps = seen_from(side, loop, packs).size if loop.padding else tile[loop]
        runs, span = (runs, span * steps) if getattr(loop, side) == span else (runs * steps, span)
        whole_loops = span if span <= WINDOW else whole_loops
    return _Cover(runs, span, -(-span // WINDOW)), _Cover(runs, span, span // whole_loops)


def _within(covers: tuple[_Cover, _Cover], registers: int) -> list[_Cover]:
    """The covers that fit, and one that uses every register: short windows route more easily."""
    most = covers[0]._replace(cuts=registers // covers[0].runs)
    return [cover for cover in dict.fromkeys((*covers, most)) if cover.windows <= registers]


def _in_units(loops: list[Loop], width: int) -> tuple[int, list[Loop]]:
    """The widest unit that moves whole, and `loops` as a walk over such units."""
    runs = [loop for loop in loops if loop.read == loop.write == width and not loop.padding]
    run = width * math.prod(loop.size for loop in runs)
    unit = math.gcd(run, _WIDEST_UNIT)
    return unit, [Loop(run // unit, unit, unit), *(loop for loop in loops if loop not in runs)]


def _block(
    candidate: _Candidate, loops: list[Loop], unit: int, width: int, packs: bool
) -> Block | None:
    read = offsets([seen_from("read", loop, packs) for loop in loops], "read")
    rows, row_length = _windows(read, candidate.read, unit)
    written = [seen_from("write", loop, packs) for loop in loops]
    targets, sources = offsets(written, "write"), offsets(loops if packs else written, "read")
    pieces, length = _windows(targets, candidate.write, unit)

    wanted = pieces[:, None] + np.arange(0, length, unit)
    order = np.argsort(targets)
    source = sources[order[np.searchsorted(targets, wanted, sorter=order)]]
    is_padding = source == PADDING_ROW
    row = np.searchsorted(rows, source, "right") - 1
    place = np.where(is_padding, wanted % max(width, unit), source - rows[row]) // unit
    if is_padding.any():
        row, rows = np.where(is_padding, len(rows), row), np.append(rows, PADDING_ROW)
    registers = registers_for(max(len(rows), len(pieces)))
    tables = candidate.tables if registers == MOST_WINDOWS else registers
    indices = round_indices(row, place, registers, tables, WINDOW // unit)
    if indices is None:
        return None
    words = ints(indices.astype(f"u{unit}").ravel().view(np.int64))
    return Block(Kind.PERMUTE, length, unit, row_length, ints(rows), ints(pieces), indices=words)


def _windows(places: np.ndarray, cover: _Cover, unit: int) -> tuple[np.ndarray, int]:
    """Where the windows over `places` start, in order, and their length. They may overlap."""
    length = -(-cover.span // (cover.cuts * unit)) * unit
    in_run = np.unique(np.minimum(np.arange(cover.cuts) * length, cover.span - length))
    return (np.sort(places)[:: cover.span // unit, None] + in_run).ravel(), length
