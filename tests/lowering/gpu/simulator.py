"""Runs the GPU threads' program with NumPy, and objects to what a GPU would get wrong."""

import math

import numpy as np

from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.program import move_section


class Memory:
    def __init__(self, data, is_shared=False):
        self.data, self.is_shared = data, is_shared
        self.writes = np.zeros(data.shape, int)


class Threads:
    """All threads of all blocks at once. Data has a last axis of bytes."""

    def __init__(self, blocks):
        self.index, self.block = np.meshgrid(np.arange(tuning.THREADS), np.arange(blocks))
        self.has_waited = False

    def _bytes(self, memory, address, size, mask):
        mask = np.ones(self.index.shape, bool) if mask is None else mask
        address = address[mask]
        assert size in (1, 2, 4, 8, 16)
        assert not (address % size).any(), "misaligned"
        assert ((address >= 0) & (address + size <= memory.data.shape[1])).all(), "out of bounds"
        row = self.block[mask][:, None] if memory.is_shared else 0
        return mask, (row, address[:, None] + np.arange(size))

    def load(self, memory, address, size, mask):
        assert self.has_waited or not memory.is_shared, "read before the barrier"
        mask, where = self._bytes(memory, address, size, mask)
        data = np.zeros((*mask.shape, size), np.uint8)
        data[mask] = memory.data[where]
        return data

    def store(self, memory, address, data, mask):
        assert not (self.has_waited and memory.is_shared), "written after the barrier"
        mask, where = self._bytes(memory, address, data.shape[-1], mask)
        memory.data[where] = data[mask]
        np.add.at(memory.writes, where, 1)

    def join(self, parts):
        return np.concatenate(parts, -1)

    def split(self, data, count):
        return np.split(data, count, -1)

    def select(self, mask, chosen, otherwise):
        return np.where(mask[..., None], chosen, otherwise)

    def wait_for_block(self):
        self.has_waited = True

    def offset(self, address, constant):
        return address + constant


def simulate(plan, operand, shape, padding):
    blocks, width = math.prod(plan.counts), operand.itemsize
    result = Memory(np.zeros((1, math.prod(shape) * width), np.uint8))
    shared = Memory(np.full((blocks, plan.shared_bytes), 0xEE, np.uint8), is_shared=True)
    # A pack may read on to the end of the operand's last aligned vector.
    spare = bytes(-operand.nbytes % tuning.WIDEST_ACCESS if plan.packs else 0)
    source = Memory(np.frombuffer(operand.tobytes() + spare, np.uint8)[None])
    unit = np.full(plan.unit // width, padding, operand.dtype).view(np.uint8)
    move_section(plan, Threads(blocks), source, result, shared, unit)
    assert (result.writes == 1).all(), "a byte of the result is not written once"
    assert shared.writes.max() == 1, "threads race in shared memory"
    return result.data.view(operand.dtype).reshape(shape)
