"""Settings that Paddle needs to be fast on a CPU. A value that the user has set always wins."""

import ctypes
import math
import os
import platform
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_LARGEST_INT = 2**31 - 1


def usable_cores() -> int:
    """The cores that this process may use, within its affinity mask and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(cores, math.ceil(int(quota) / int(period))))
    except (OSError, ValueError):
        return cores


def cpu_settings(cpuinfo: str, cores: int, local_ranks: int) -> dict[str, str]:
    # The loader's threads already fill the cores, and OpenCV's own pool would only spin beside them.
    settings = {"OMP_NUM_THREADS": str(max(1, cores // local_ranks)), "OPENCV_FOR_THREADS_NUM": "1"}
    # Paddle's MKL takes a slow path on AMD. The override forces AVX2, and would crash a CPU without it.
    if "AuthenticAMD" in cpuinfo and "avx2" in cpuinfo.split():
        settings["MKL_DEBUG_CPU_TYPE"] = "5"
    return settings


def tune_cpu() -> None:
    local_ranks = int(os.environ.get("PADDLE_LOCAL_SIZE", "1"))
    for name, value in cpu_settings(_cpuinfo(), usable_cores(), local_ranks).items():
        os.environ.setdefault(name, value)


def threads() -> int:
    return int(os.environ["OMP_NUM_THREADS"].split(",")[0])


def keep_freed_memory() -> None:
    """Stop glibc from returning each large tensor to the kernel, which must then zero it again every step."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    if "MALLOC_MMAP_MAX_" not in os.environ:
        mallopt(_M_MMAP_MAX, 0)
    if "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt(_M_TRIM_THRESHOLD, _LARGEST_INT)


def _cpuinfo() -> str:
    try:
        with open("/proc/cpuinfo") as file:
            return file.read(8192)
    except OSError:
        return ""
