"""How many cores and how much memory this process may really use."""

import functools
import math
import os
import re
from pathlib import Path

from numba.core import config

ASSUMED_MEMORY = 4 * 2**30
"""Where the system does not say."""


def _numbers(path: str, pattern: str = r"(\d+)") -> list[int]:
    """The numbers that the pattern captures in a Linux status file; none if there is no such file or line."""
    try:
        match = re.match(pattern, Path(path).read_text(), re.DOTALL)
    except OSError:
        return []
    return [int(group) for group in match.groups()] if match else []


@functools.cache
def _control_groups() -> list[str]:
    """This process's control group and those above it: a container's or a batch job's limits are there."""
    listing = Path("/proc/self/cgroup")
    lines = listing.read_text().splitlines() if listing.exists() else []
    groups = [line.split(":", 2)[1:] for line in lines]
    return [
        f"/sys/fs/cgroup/{controller}{folder}"
        for controller, path in groups
        if controller in ("", "memory")
        for folder in (Path(path), *Path(path).parents)
    ]


@functools.cache
def _core_quota() -> float:
    quotas = [_numbers(f"{group}/cpu.max", r"(\d+) (\d+)") for group in _control_groups()]
    return min((math.ceil(quota[0] / quota[1]) for quota in quotas if quota), default=math.inf)


def usable_cores() -> int:
    """Bounded by the CPU affinity, a container's quota, and NUMBA_NUM_THREADS, which joblib sets."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return int(min(allowed, config.NUMBA_NUM_THREADS, _core_quota()))


def free_memory() -> int:
    """Bytes that can be allocated without swapping or being killed."""
    room = [1024 * kilobytes for kilobytes in _numbers("/proc/meminfo", r".*MemAvailable:\s*(\d+)")]
    for group in _control_groups():
        used = sum(_numbers(f"{group}/memory.stat", r"(?:.*?\n)??(?:anon|total_rss) (\d+)"))
        limits = _numbers(f"{group}/memory.max") + _numbers(f"{group}/memory.limit_in_bytes")
        room += [limit - used for limit in limits]
    for limit in _numbers("/proc/self/limits", r".*Max address space\s*(\d+)"):
        room.append(limit - 1024 * sum(_numbers("/proc/self/status", r".*VmSize:\s*(\d+)")))
    if not room and hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    return min(room, default=ASSUMED_MEMORY)
