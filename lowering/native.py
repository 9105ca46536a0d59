"""Loading the kernel library and emitting the call to it."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.resources
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import jax
from jax.interpreters import mlir

from jaxpack import _compat
from jaxpack._layout import Layout
from jaxpack.lowering.cpu import Cpu
from jaxpack.lowering.plan import call_attributes

TARGET = "jaxpack_copy"


def native_available() -> bool:
    """Reports whether the native CPU kernel is installed.

    It is missing if jaxpack was installed without a C++ compiler. Everything
    then runs on the `"portable"` strategy.

    Returns:
      True if `strategy="native"` can be used on the CPU.

    Examples:
      >>> jaxpack.native_available() in (True, False)
      True
    """
    return load_error() is None


def load_error() -> str | None:
    """Why the library cannot be used, if it cannot."""
    library = _library()
    return library if isinstance(library, str) else None


def register_early() -> None:
    """Registers the kernel at import, for executables that are loaded, not lowered.

    A handler that jaxlib refuses keeps the whole backend from starting, so an
    untested jaxlib waits for the first lowering.
    """
    if native_available() and _compat.is_tested_jaxlib():
        _register()


def emit_call(
    ctx: mlir.LoweringRuleContext, operands: Sequence[Any], layout: Layout, packs: bool
) -> Sequence[Any]:
    _register()
    plans = call_attributes(layout, ctx.avals_out[0].dtype.itemsize, packs, cpu())
    return jax.ffi.ffi_lowering(TARGET)(ctx, *operands, **plans)


def cpu() -> Cpu:
    """One with no features, if the library is not there to tell."""
    if not native_available():
        return Cpu()
    return Cpu(_library().jaxpack_narrowest_permute(), _library().jaxpack_amd_family())


def simd_levels() -> list[str]:
    """The instruction sets that this CPU can run, narrowest first."""
    names = map(_library().jaxpack_simd_name, itertools.count())
    return [name.decode() for name in itertools.takewhile(bool, names)]


def simd_level() -> str:
    return simd_levels()[_library().jaxpack_simd_level()]


@contextlib.contextmanager
def forced_simd_level(name: str) -> Iterator[None]:
    """Runs every native call of the process on one instruction set."""
    before = _library().jaxpack_simd_level()
    _library().jaxpack_set_simd_level(simd_levels().index(name))
    try:
        yield
    finally:
        _library().jaxpack_set_simd_level(before)


@functools.cache
def _library() -> Any:
    """The loaded library, or the reason why there is none."""
    # Not __file__: an editable install keeps the library elsewhere.
    path = importlib.resources.files("jaxpack") / "libjaxpack_native.so"
    if not path.is_file():
        return "jaxpack was installed without its kernel (reinstall it with a C++ compiler)"
    try:
        library = ctypes.CDLL(str(path))
    except OSError as error:
        return f"the kernel library does not load ({error})"
    library.jaxpack_simd_name.restype = library.jaxpack_jaxlib_version.restype = ctypes.c_char_p
    library.jaxpack_simd_name.argtypes = [ctypes.c_size_t]
    library.jaxpack_set_simd_level.argtypes = [ctypes.c_size_t]
    built_for = library.jaxpack_jaxlib_version().decode()
    if not _compat.jaxlib_is_at_least(built_for):
        return f"the kernel was built for the newer jaxlib {built_for} (reinstall jaxpack)"
    return library


@functools.cache
def _register() -> None:
    jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(_library().jaxpack_copy), platform="cpu")
