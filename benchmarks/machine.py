"""The machine that a run is on."""

from __future__ import annotations

import os
import pathlib
import platform
import re
import sys
import time
from typing import Any

import jax

from jaxpack.lowering import native

_STEADY_HEAP = {
    "trim_threshold": 2**31 - 1,
    "mmap_threshold": 32 << 20,
    # A thread's own arena unmaps its empty heaps of 64 MB, unless the pad is as large.
    "top_pad": 64 << 20,
    # An aligned allocation sheds a scrap at each end. While those wait in a cache, the
    # freed block is too small for the same request, so the next result lands elsewhere.
    "tcache_count": 0,
    "mxfast": 0,
}


def thread_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe() -> dict[str, Any]:
    info = pathlib.Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return {
        "cpu": model[1] if model else platform.machine(),
        "threads": thread_count(),
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
        "simd": native.load_error() or native.simd_level(),
    }


def restart_with_steady_heap() -> None:
    """Makes glibc give each call the memory of the last result, which it does only at times.

    Cold lines and page faults would otherwise hit some contenders and not others. Results
    of 64 MB and more still get fresh pages, as they always do. glibc reads these settings
    only at start-up. Settings of your own are left alone.
    """
    settings = ":".join(f"glibc.malloc.{name}={value}" for name, value in _STEADY_HEAP.items())
    if "GLIBC_TUNABLES" not in os.environ:
        os.execve(sys.executable, sys.orig_argv, os.environ | {"GLIBC_TUNABLES": settings})


def rounds_for(size: int, rounds: int) -> int:
    """More rounds for small arrays: dispatch is most of their time, and is far less steady."""
    return rounds if size >= 1 << 20 else 3 * rounds


def wait_until_idle() -> None:
    """Lets the previous contender's threads stop spinning, for at most half a second."""
    for _ in range(250):
        before = time.process_time()
        time.sleep(0.002)
        if time.process_time() - before < 0.0005:
            return
