"""The indices that take a permute block's windows through its rounds.

`kernels/permute.h` describes the rounds. Each one joins pairs of the rows that were
read, and parts the pieces that will be written by one bit of their number.
"""

from __future__ import annotations

import numpy as np

# kWindow, kMostWindows and kSharedTables in kernels/nest.h.
WINDOW, MOST_WINDOWS, _SHARED_TABLES = 64, 16, 2


def registers_for(windows: int) -> int:
    return 1 << (max(windows, 2) - 1).bit_length()


def table_counts(registers: int) -> tuple[int, ...]:
    """How many tables of indices a round can have.

    The most registers leave room for two, which all pairs must share. One for each register
    can move many more tiles, but is read from memory.
    """
    return (_SHARED_TABLES, registers) if registers == MOST_WINDOWS else (registers,)


def round_indices(
    row: np.ndarray, place: np.ndarray, registers: int, tables: int, capacity: int
) -> np.ndarray | None:
    """Indices by round, table and place, or None if the rounds cannot do it.

    Unit `i` of piece `p` comes from `place[p, i]` of `row[p, i]`. A register holds
    `capacity` units.
    """
    rounds, half = registers.bit_length() - 1, registers // 2
    indices = np.zeros((rounds, tables, capacity), np.int64)
    piece = np.arange(len(row))[:, None]
    nth_of_row = np.tril(row[:, :, None] == row[:, None, :], -1).sum(2)
    register = row
    for done in range(1, rounds + 1):
        index = register // half * capacity + place
        register = register % half * 2 + (piece >> (done - 1) & 1)
        if done == rounds:
            place = np.broadcast_to(np.arange(row.shape[1]), row.shape)
        elif tables < registers:
            pair = (row >> (rounds - done)) * registers + (piece >> done)
            place = _ranks(pair * capacity + nth_of_row, 0)
        else:
            place = _ranks(index + register * 2 * capacity, register * 2 * capacity)
        if place.max() >= capacity:
            return None
        entries = done - 1, register % tables, place
        indices[entries] = index
        if (indices[entries] != index).any():
            return None
    return indices


def _ranks(keys: np.ndarray, least: np.ndarray | int) -> np.ndarray:
    """For each key, how many distinct keys lie from `least` up to it."""
    distinct = np.unique(keys)
    return np.searchsorted(distinct, keys) - np.searchsorted(distinct, least)
