"""One job's share of the machine: its threads, its memory budget and the size of its tasks."""

import functools
import numbers
import re
from collections.abc import Callable, Sequence
from typing import Any

from .._monitor import Monitor
from . import threads
from .machine import free_memory, usable_cores

SMALL = 32 * 2**20
"""Bytes that are taken for granted, since asking the system costs as much as a small fit."""
TASK_NUMBERS = range(2**17, 2**20)
"""Numbers per task: enough to outweigh Python, and few enough to balance threads and heed Ctrl-C."""
SCRATCH_PER_NUMBER = 32
"""Bytes that a task may allocate for each number that it reads: four float64 temporaries."""

Memory = int | float | str | None


def parse_size(memory: Memory) -> int | None:
    """Bytes from a number, or from text such as "256 MB" or "2GiB"."""
    if memory is None:
        return None
    if isinstance(memory, numbers.Real) and not isinstance(memory, bool) and memory >= 1:
        return int(min(memory, 2**62))
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([KMGT])(I?)B?\s*", str(memory).upper())
    if not match:
        raise ValueError(f'memory={memory!r} is not a size. Pass a number of bytes, or text like "256 MB".')
    return int(float(match[1]) * (1024 if match[3] else 1000) ** ("KMGT".index(match[2]) + 1))


def describe_size(n_bytes: float) -> str:
    return f"{n_bytes / 1e9:,.1f} GB" if n_bytes >= 1e9 else f"{n_bytes / 1e6:.3g} MB"


class Runtime:
    """A quarter of the budget is for the tasks' scratch, a quarter for reading, and half for keeping."""

    def __init__(
        self, workers: int | None = None, memory: Memory = None, monitor: Monitor | None = None
    ) -> None:
        if not (
            workers is None or (isinstance(workers, numbers.Integral) and (workers > 0 or workers == -1))
        ):
            raise ValueError(
                f"workers={workers!r}: pass a positive whole number, or None or -1 for all cores."
            )
        self.monitor = monitor or Monitor()
        self._workers = None if workers == -1 else workers
        self._limit = parse_size(memory)
        # Only an explicit budget shapes the tasks: the bits of an answer must not depend on the load.
        self._task_numbers = min(TASK_NUMBERS.stop, (self._limit or 2**62) // (16 * SCRATCH_PER_NUMBER))

    def __reduce__(self) -> tuple[Any, ...]:
        """Tiles may move to another process; the progress bar and the free memory do not."""
        return Runtime, (self._workers, self._limit)

    @functools.cached_property
    def memory(self) -> int:
        return self._limit or int(0.8 * free_memory())

    def fits(self, n_bytes: float) -> bool:
        return (self._limit is None and n_bytes <= SMALL) or n_bytes <= self.memory

    def require(self, n_bytes: float, purpose: str) -> None:
        if not self.fits(n_bytes):
            source = "memory= allows" if self._limit else "this process has"
            raise MemoryError(
                f"{purpose} needs about {describe_size(n_bytes)}, but {source} {describe_size(self.memory)}."
            )

    def split(self, count: int, numbers_each: int) -> list[slice]:
        """Nearly equal runs of `count` items. They do not depend on the workers, so no answer does."""
        if count * numbers_each <= min(TASK_NUMBERS.start, self._task_numbers):
            return [slice(0, count)]
        size = min(max(count * numbers_each // 16, TASK_NUMBERS.start), self._task_numbers)
        n_tasks = min(count, -(-count * numbers_each // max(size, 1)))
        n_tasks = min(count, n_tasks + n_tasks % 2 if n_tasks > 1 else 1)
        return [slice(count * task // n_tasks, count * (task + 1) // n_tasks) for task in range(n_tasks)]

    def fold(
        self, work: Callable[[Any], Any], tasks: Sequence[Any], merge: Callable[[Any, Any], Any], numbers: int
    ) -> Any:
        """`threads.fold`, on as many threads as have room for a task that reads so many `numbers`."""
        if len(tasks) == 1:
            return work(tasks[0])
        workers = self._workers or usable_cores()
        scratch = 4 * SCRATCH_PER_NUMBER * numbers
        if not self.fits(workers * scratch):
            workers = max(1, self.memory // scratch)
        return threads.fold(work, tasks, merge, workers)
