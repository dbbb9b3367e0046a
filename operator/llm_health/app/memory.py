"""Keeps the process small through a large list or a storm of hung connections."""

import ctypes
import gc
import platform

# At Python's default, thousands of hung requests set off a full collection every few seconds.
_ALLOCATIONS_PER_COLLECTION = 10_000
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8


def tune_memory() -> None:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        # Each TLS connection has a large buffer that it barely uses. Left to itself, glibc soon takes these
        # from the heap, where all of their pages come to be used and none is given back.
        libc.mallopt(_M_MMAP_THRESHOLD, 128 << 10)
        # Or each watch's thread keeps a heap as large as its largest list.
        libc.mallopt(_M_ARENA_MAX, 1)
