"""How many cores and how much memory this process may really use."""

import functools
import time
from pathlib import Path

from numba.core import config

from .forking import imported


def usable_cores() -> int:
    """Bounded by the CPU affinity, a container's quota, and NUMBA_NUM_THREADS, which joblib sets."""
    return min(_cores_during(second=int(time.monotonic())), config.NUMBA_NUM_THREADS)


def free_memory() -> int:
    """Bytes that can be allocated without swapping or being killed."""
    psutil = imported("psutil")
    available = [psutil.virtual_memory().available]
    if psutil.LINUX:
        process = psutil.Process()
        used = process.memory_info()
        available += [limit - (used.rss - used.shared) for limit in _container_limits()]
        address_space, _ = process.rlimit(psutil.RLIMIT_AS)
        if address_space != psutil.RLIM_INFINITY:
            available.append(address_space - used.vms)
    return min(available)


@functools.lru_cache(maxsize=1)
def _cores_during(second: int) -> int:
    """Asking costs as much as a small pass, so the answer is kept for a moment."""
    return imported("joblib").cpu_count()


@functools.cache
def _container_limits(root: Path = Path("/")) -> list[int]:
    """The memory limits of this process's control groups. psutil sees only the host's memory."""
    limits = []
    for listing in root.glob("proc/self/cgroup"):
        for line in listing.read_text().splitlines():
            _, controller, path = line.split(":", 2)
            for group in Path(path), *Path(path).parents:
                folder = root / f"sys/fs/cgroup/{controller}{group}"
                files = [*folder.glob("memory.max"), *folder.glob("memory.limit_in_bytes")]
                limits += [file.read_text().strip() for file in files]
    return [int(limit) for limit in limits if limit.isdigit()]
