"""IREE's compiled `linalg.pack` and `linalg.unpack`, with its microkernels on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from iree import compiler, runtime

from benchmarks.cases import Case
from benchmarks.peers.contender import Contender

_TYPES = {1: ("i8", "int8"), 2: ("f16", "float16"), 4: ("f32", "float32"), 8: ("i64", "int64")}
_NEVER_RETURNS = {"fp8_blocks_ragged"}
_FLAGS = (
    "--iree-llvmcpu-target-cpu=host",
    "--iree-llvmcpu-enable-ukernels=all",
    "--iree-opt-level=O3",
)


def contenders(case: Case, x: np.ndarray, y: np.ndarray, threads: int) -> dict[str, Contender]:
    if case.name in _NEVER_RETURNS:
        raise NotImplementedError("IREE 3.14's workers spin without end on this layout")
    config = _config(threads)
    binary = compiler.compile_str(_module(case), target_backends=["llvm-cpu"], extra_args=_FLAGS)
    context = runtime.SystemContext(config=config)
    context.add_vm_module(runtime.VmModule.copy_buffer(context.instance, binary))
    module = context.modules.module
    source, packed = (
        runtime.asdevicearray(config.device, each.view(_TYPES[case.width][1])) for each in (x, y)
    )
    pack, unpack = module.pack, module.unpack
    return {"IREE": Contender(lambda: pack(source), lambda: unpack(packed), lambda r: r.to_host())}


@functools.cache
def _config(threads: int) -> Any:
    runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    return runtime.Config("local-task")


def _module(case: Case) -> str:
    element = _TYPES[case.width][0]

    def tensor(shape: Sequence[int]) -> str:
        return f"tensor<{'x'.join(map(str, shape))}x{element}>"

    source, packed = tensor(case.shape), tensor(case.packed_shape)
    layout = (
        f"outer_dims_perm = {list(case.outer_order)} inner_dims_pos = {list(case.pos)} "
        f"inner_tiles = {list(case.tiles)}"
    )
    padding = f"padding_value(%zero : {element})" if tuple(case.steps()[0]) != case.shape else ""
    return f"""
      func.func @pack(%x: {source}) -> {packed} {{
        %zero = arith.constant {"0.0" if element[0] == "f" else "0"} : {element}
        %empty = tensor.empty() : {packed}
        %y = linalg.pack %x {padding} {layout} into %empty : {source} -> {packed}
        return %y : {packed}
      }}
      func.func @unpack(%y: {packed}) -> {source} {{
        %empty = tensor.empty() : {source}
        %x = linalg.unpack %y {layout} into %empty : {packed} -> {source}
        return %x : {source}
      }}"""
