"""One job's share of the machine, and how a pass is cut into tasks to suit it."""

import numbers
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from . import threads
from .budget import TASKS, Budget, Memory
from .machine import usable_cores
from .progress import Progress

FEWEST_NUMBERS, MOST_NUMBERS = 2**18, 2**20
"""Per task: enough to outweigh Python, and few enough to balance the threads and heed Ctrl-C."""
FEWEST_UNDER_A_LIMIT = 2**14
"""No budget makes a task smaller: Python would take all the time. Back ends reserve room for one."""
TASKS_PER_PASS = 16
SCRATCH_PER_NUMBER = 32
"""Bytes that a task may allocate for each number that it works on: four float64 temporaries."""
TASKS_IN_BUDGET = 16
"""A tight budget shrinks the tasks until it holds so many. Four can then run in their quarter of it."""


class Spans(Sequence[slice]):
    """`size` items in nearly equal runs, which are spelt out only when they are due."""

    def __init__(self, size: int, n_spans: int) -> None:
        self.size, self.n_spans = size, n_spans
        self.longest = -(-size // n_spans)

    def __len__(self) -> int:
        return self.n_spans

    def __getitem__(self, place: Any) -> Any:
        if place >= self.n_spans:
            raise IndexError(place)
        return slice(self.size * place // self.n_spans, self.size * (place + 1) // self.n_spans)


class Runtime:
    def __init__(
        self, workers: int | None = None, memory: Memory = None, progress: bool | None = False
    ) -> None:
        is_count = isinstance(workers, numbers.Integral) and workers > 0
        if not (is_count or workers is None or workers == -1):
            raise ValueError(
                f"workers={workers!r}: pass a positive whole number, or None or -1 for all cores."
            )
        self.budget = Budget(memory)
        self.progress = Progress(progress)
        self._workers = workers if is_count else None

    def __reduce__(self) -> tuple[Any, ...]:
        """Tiles may move to another process; the progress bar and the free memory do not."""
        return Runtime, (self._workers, self.budget.limit)

    @cached_property
    def workers(self) -> int:
        return self._workers or usable_cores()

    @property
    def task_numbers(self) -> int:
        """The most numbers that one task should work on."""
        if self.budget.limit is None:
            return MOST_NUMBERS
        affordable = self.budget.available // (TASKS_IN_BUDGET * SCRATCH_PER_NUMBER)
        return min(MOST_NUMBERS, max(FEWEST_UNDER_A_LIMIT, affordable))

    def inner(self) -> "Runtime":
        """For a job within this one: the same threads, the room that is left, and no progress bar."""
        return Runtime(self._workers, self.budget.left)

    def limited_to(self, workers: int) -> "Runtime":
        """For a part of this job: the same budget and progress bar, and no more threads than that."""
        part = Runtime(min(self.workers, workers))
        part.budget, part.progress = self.budget, self.progress
        return part

    def split(self, count: int, numbers_each: int) -> Spans:
        """Tasks for `count` items. They do not depend on the workers, so no answer does."""
        total = count * numbers_each
        size = min(max(total // TASKS_PER_PASS, FEWEST_NUMBERS), self.task_numbers)
        if total <= size:
            return Spans(count, 1)
        n_tasks = -(-total // size)
        return Spans(
            count, min(count, n_tasks + n_tasks % 2)
        )  # an even number keeps two threads equally busy

    def each(self, work: Callable[[Any], None], tasks: Sequence[Any]) -> None:
        """Do tasks that allocate next to nothing."""
        self.fold(work, tasks, lambda *_: None, numbers=1)

    def batches[Sliceable: Any](self, items: Sliceable, numbers_each: int) -> list[Sliceable]:
        """The items in runs of about one task's size, for work that is done one run after the other."""
        step = max(1, self.task_numbers // numbers_each)
        return [items[start : start + step] for start in range(0, len(items), step)]

    def fold(
        self, work: Callable[[Any], Any], tasks: Sequence[Any], merge: Callable[[Any, Any], Any], numbers: int
    ) -> Any:
        """`threads.fold`, on as many threads as have room for tasks of so many `numbers`."""
        if len(tasks) == 1:
            return work(tasks[0])
        per_task = SCRATCH_PER_NUMBER * numbers
        at_once = len(tasks)
        if not self.budget.fits(at_once * per_task, TASKS):
            at_once = max(1, int(TASKS * self.budget.available) // per_task)
        return threads.fold(work, tasks, merge, min(self.workers, at_once), most_unmerged=at_once)
