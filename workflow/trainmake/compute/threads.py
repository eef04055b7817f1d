"""How many threads a job computes on, and how glibc allocates the job's memory."""

import ctypes
import os
import sys


def available() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def limit(requested: int) -> int:
    """Set and return the thread count, capped at the cores. Call this before importing numpy or torch."""
    count = max(min(requested, available()), 1)
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = str(count)
    return count


def keep_freed_memory() -> None:
    """Have glibc reuse large freed blocks. By default it unmaps them, and each step faults them back in."""
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        trim_threshold, mmap_threshold = -1, -3
        libc.mallopt(mmap_threshold, 1 << 30)
        libc.mallopt(trim_threshold, (1 << 31) - 1)
