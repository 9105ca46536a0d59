"""The threads' program as MLIR, inside a Pallas kernel for Mosaic GPU."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.mosaic.gpu import utils as mgpu
from jax.experimental.pallas import mosaic_gpu as plgpu
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import arith, memref, scf, vector

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering.gpu import tuning
from jaxpack.lowering.gpu.plan import make_plan
from jaxpack.lowering.gpu.program import move_section

_WORD = 4
# jaxlib's type stubs describe only the generated builders, which these two wrap.
_constant: Any = arith.constant
_if: Any = scf.IfOp


def move(x: Any, *padding: Any, layout: Layout, packs: bool) -> jax.Array:
    width, shape = x.dtype.itemsize, layout.packed_shape if packs else layout.shape
    plan = make_plan(layout, width, packs)
    value = padding[0] if padding else np.zeros((), x.dtype)
    operands = [lax.bitcast_convert_type(x, np.uint8).ravel()]
    if packs and layout.pads:
        # As bytes, a constant would take a kernel of its own to broadcast.
        operands.append(lax.bitcast_convert_type(value, f"uint{8 * width}").ravel())
    bits = 32 if math.prod(layout.packed_shape) * width < 2**31 else 64

    def run(_: Any, *refs: Any) -> None:
        thread = _Thread(bits)
        operand, *value, result, shared = refs
        unit = thread.join([_scalar(*value)] * (plan.unit // width)) if value else None
        move_section(plan, thread, operand, result, shared, unit)

    def jaxpack_move(*refs: Any) -> None:
        ref_types = [_compat.read_only(plgpu.RefType())] * len(operands) + [plgpu.RefType()] * 2
        plgpu.inline_mgpu(arg_types=ref_types)(run)(*refs)

    kernel = plgpu.kernel(
        jaxpack_move,
        out_type=jax.ShapeDtypeStruct((math.prod(shape) * width,), np.uint8),
        scratch_types=[plgpu.SMEM((plan.shared_bytes,), np.uint8)],
        grid=(math.prod(plan.counts),),
        grid_names=("section",),
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )
    # The user may interpret kernels of their own, but inline MLIR cannot be.
    with plgpu.force_gpu_interpret_mode(None):  # type: ignore[arg-type]
        moved = kernel(*operands)
    return lax.bitcast_convert_type(moved.reshape((*shape, width) if width > 1 else shape), x.dtype)


def _operator(emit: Callable[[Any, Any], Any]) -> Callable[[_Integer, Any], _Integer]:
    def apply(self: _Integer, other: Any) -> _Integer:
        is_constant = isinstance(other, int)
        return _Integer(
            emit(self.value, _constant(self.value.type, other) if is_constant else other.value)
        )

    return apply


@dataclasses.dataclass(frozen=True)
class _Integer:
    """An unsigned MLIR integer with Python's operators."""

    value: Any

    __add__ = __radd__ = _operator(arith.addi)
    __mul__ = _operator(arith.muli)
    __floordiv__ = _operator(arith.divui)
    __mod__ = _operator(arith.remui)
    __and__ = _operator(arith.andi)
    __or__ = _operator(arith.ori)
    __xor__ = _operator(arith.xori)
    __lshift__ = _operator(arith.shli)
    __rshift__ = _operator(arith.shrui)
    __lt__ = _operator(functools.partial(arith.cmpi, arith.CmpIPredicate.ult))

    @property
    def bits(self) -> int:
        return int(self.value.type.width)

    def resized(self, bits: int) -> _Integer:
        if bits == self.bits:
            return self
        resize = arith.extui if bits > self.bits else arith.trunci
        return _Integer(resize(ir.IntegerType.get_signless(bits), self.value))


class _Thread:
    """Data is a list of 32-bit words, or of one narrower integer."""

    def __init__(self, bits: int) -> None:
        # The remainder tells LLVM the range.
        self.index = (_Integer(mgpu.thread_idx()) % tuning.THREADS).resized(bits)
        # `lax.axis_index` would fail under `jax.ensure_compile_time_eval`.
        self.block = _Integer(mgpu.block_idx()).resized(bits)

    def load(self, memory: Any, address: _Integer, size: int, mask: Any) -> list[_Integer]:
        word, count = ir.IntegerType.get_signless(8 * min(size, _WORD)), -(-size // _WORD)

        def read() -> list[Any]:
            view, zero = _view(memory, address, word, count)
            data = vector.load(ir.VectorType.get([count], word), view, [zero], alignment=size)
            return [vector.extract(data, [], [i]) for i in range(count)]

        if mask is None:
            return list(map(_Integer, read()))
        branch = _if(mask.value, [word] * count, has_else=True)
        with ir.InsertionPoint(branch.then_block):
            scf.yield_(read())
        with ir.InsertionPoint(branch.else_block):
            scf.yield_([_constant(word, 0)] * count)
        return list(map(_Integer, branch.results))

    def store(self, memory: Any, address: _Integer, data: Sequence[_Integer], mask: Any) -> None:
        word, count = data[0].value.type, len(data)

        def write() -> None:
            view, zero = _view(memory, address, word, count)
            words = vector.from_elements(ir.VectorType.get([count], word), [w.value for w in data])
            vector.store(words, view, [zero], alignment=count * word.width // 8)

        if mask is None:
            return write()
        with ir.InsertionPoint(_if(mask.value).then_block):
            write()
            scf.yield_([])

    def join(self, parts: Sequence[list[_Integer]]) -> list[_Integer]:
        pieces = [piece for part in parts for piece in part]
        bits = pieces[0].bits
        count = min(len(pieces), 8 * _WORD // bits)
        shifted = [p.resized(bits * count) << bits * (i % count) for i, p in enumerate(pieces)]
        return [
            functools.reduce(operator.or_, shifted[first : first + count])
            for first in range(0, len(pieces), count)
        ]

    def split(self, data: list[_Integer], count: int) -> list[list[_Integer]]:
        if count <= len(data):
            size = len(data) // count
            return [data[first : first + size] for first in range(0, len(data), size)]
        bits = data[0].bits * len(data) // count
        return [[(w >> shift).resized(bits)] for w in data for shift in range(0, w.bits, bits)]

    def select(self, mask: _Integer, chosen: Any, otherwise: Any) -> list[_Integer]:
        pairs = zip(chosen, otherwise, strict=True)
        return [_Integer(arith.select(mask.value, a.value, b.value)) for a, b in pairs]

    def wait_for_block(self) -> None:
        # Mosaic's own barrier is inline assembly. LLVM copies that into both sides of a branch,
        # and a warp whose threads take different sides then hangs.
        ir.Operation.create("gpu.barrier")

    def offset(self, address: _Integer, constant: int) -> _Integer:
        """Adds in 64 bits, so that the constant becomes part of the instruction."""
        return address.resized(64) + constant


def _view(memory: Any, address: _Integer, word: Any, count: int) -> tuple[Any, Any]:
    index = ir.IndexType.get()
    words = ir.MemRefType.get([count], word, memory_space=memory.type.memory_space)
    start = arith.index_castui(index, address.value)
    return memref.view(words, memory, start, []), _constant(index, 0)


def _scalar(memory: Any) -> list[_Integer]:
    value = _Integer(memref.load(memory, [_constant(ir.IndexType.get(), 0)]))
    bits = min(value.bits, 8 * _WORD)
    return [(value >> shift).resized(bits) for shift in range(0, value.bits, bits)]
