"""The machine that a run is on."""

from __future__ import annotations

import ctypes
import os
import pathlib
import platform
import re
import time
from typing import Any

import jax

from jaxpack.lowering import native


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


def steady_heap() -> None:
    """Stops glibc from handing freed memory back, which it does at random moments.

    The page faults that follow would hit some contenders and not others, most often
    the copy, and so flatter everyone else. Results of 64 MB and more still get fresh
    pages, as they always do.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, top_pad, mmap_threshold = -1, -2, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)
        # A thread's own arena unmaps its empty heaps of 64 MB, unless the pad is as large.
        ctypes.CDLL(None).mallopt(top_pad, 64 << 20)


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
