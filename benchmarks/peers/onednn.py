"""oneDNN's reorder, through its C API.

`ONEDNN_PREFIX` names the folder that oneDNN is installed in.
"""

from __future__ import annotations

import ctypes
import functools
import os
import pathlib
from collections.abc import Sequence
from ctypes import byref, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np

DATA_TYPES = {"f16": 1, "bf16": 2, "f32": 3, "s32": 4, "u8": 6}
_CPU, _IN_ORDER, _ARG_FROM, _ARG_TO = 1, 1, 1, 17


class _Argument(ctypes.Structure):
    _fields_ = (("arg", c_int), ("memory", c_void_p))


@functools.cache
def library() -> Any:
    if "ONEDNN_PREFIX" not in os.environ:
        raise ImportError("ONEDNN_PREFIX is not set")
    # Its libstdc++ may be newer than the system's, and must then be preloaded.
    dnnl = ctypes.CDLL(str(pathlib.Path(os.environ["ONEDNN_PREFIX"], "lib", "libdnnl.so")))
    dnnl.dnnl_memory_desc_get_size.restype = c_size_t
    dnnl.dnnl_fmt_tag2str.restype = ctypes.c_char_p
    return dnnl


def descriptor(shape: Sequence[int], data_type: str, tag: str | int) -> c_void_p:
    """A memory descriptor, from an `aBcd16b` string or a `dnnl_format_tag_t`."""
    arguments = (len(shape), (c_int64 * 12)(*shape), DATA_TYPES[data_type])
    if isinstance(tag, int):
        return _create("memory_desc_create_with_tag", *arguments, tag)
    return _create("memory_desc_create_with_string_tag", *arguments, tag.encode())


class Reorder:
    def __init__(self, source: c_void_p, result: c_void_p) -> None:
        engine, self._stream = _engine_and_stream()
        plan = _create("reorder_primitive_desc_create", source, engine, result, engine, None)
        self._primitive = _create("primitive_create", plan)
        self._memories = [_create("memory_create", each, engine, None) for each in (source, result)]
        self._arguments = (_Argument * 2)(*map(_Argument, (_ARG_FROM, _ARG_TO), self._memories))
        self._result_bytes = library().dnnl_memory_desc_get_size(result)

    def __call__(self, operand: np.ndarray, result: np.ndarray | None = None) -> np.ndarray:
        dnnl = library()
        if result is None:
            spare = np.empty(self._result_bytes + 64, np.uint8)
            result = spare[-spare.ctypes.data % 64 :][: self._result_bytes]  # Aligned as XLA's are.
        for memory, array in zip(self._memories, (operand, result), strict=True):
            dnnl.dnnl_memory_set_data_handle(memory, c_void_p(array.ctypes.data))
        if dnnl.dnnl_primitive_execute(self._primitive, self._stream, 2, self._arguments):
            raise RuntimeError("oneDNN's reorder failed")
        dnnl.dnnl_stream_wait(self._stream)
        return result


@functools.cache
def _engine_and_stream() -> tuple[c_void_p, c_void_p]:
    engine = _create("engine_create", _CPU, c_size_t(0))
    return engine, _create("stream_create", engine, _IN_ORDER)


def _create(function: str, *arguments: Any) -> c_void_p:
    handle = c_void_p()
    if status := getattr(library(), f"dnnl_{function}")(byref(handle), *arguments):
        raise NotImplementedError(f"dnnl_{function} returned status {status}")
    return handle
