"""The one thread pool. Numba's own parallel layers kill forked children or abort on concurrent callers."""

import concurrent.futures.process  # noqa: F401  joblib needs it, and it cannot load once the main thread ends
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from .blas import limit_this_thread

FEWEST_THREADS = 32
"""Concurrent jobs share the pool, so it may grow past the cores. Threads start only when needed."""


def _python_function(name: str, n_words: int) -> Any:
    """From Python's C interface, whose locks and values for each thread serve compiled code too."""
    return ctypes.PYFUNCTYPE(ctypes.c_ssize_t, *[ctypes.c_ssize_t] * n_words)((name, ctypes.pythonapi))


BOARD_KEY = _python_function("PyThread_tss_alloc", 0)()
_python_function("PyThread_tss_create", 1)(BOARD_KEY)
_get_value, _set_value = _python_function("PyThread_tss_get", 1), _python_function("PyThread_tss_set", 2)


def held_lock() -> int:
    """The address of a new one."""
    lock = _python_function("PyThread_allocate_lock", 0)()
    _python_function("PyThread_acquire_lock", 2)(lock, 1)
    return lock


@contextmanager
def leading(board: int) -> Iterator[None]:
    """Meanwhile this thread's kernels post their tasks on the board at that address, or on none for 0."""
    earlier = _get_value(BOARD_KEY)
    _set_value(BOARD_KEY, board)
    try:
        yield
    finally:
        _set_value(BOARD_KEY, earlier)


@functools.cache
def _pool() -> ThreadPoolExecutor:
    size = max(FEWEST_THREADS, os.cpu_count() or 1)
    return ThreadPoolExecutor(size, thread_name_prefix="fastica_jit", initializer=limit_this_thread)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # a child does not inherit the threads


def submit[Answer](work: Callable[[], Answer]) -> Future[Answer]:
    """Python shuts its pools when the main thread ends. A fit in another thread then starts its own."""
    try:
        return _pool().submit(work)
    except RuntimeError:
        future: Future[Answer] = Future()
        threading.Thread(target=_fulfil, args=(future, work)).start()
        return future


def _fulfil[Answer](future: Future[Answer], work: Callable[[], Answer]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            limit_this_thread()
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)


def interruptibly[Answer](work: Callable[[], Answer]) -> Answer:
    """One long library call. Ctrl-C returns at once, and leaves the call to end by itself."""
    return submit(work).result()


def join[Answer](
    merge: Callable[[Answer, Answer], Answer], earlier: Answer | None, later: Answer | None
) -> Answer | None:
    """`merge`, where None stands for a stretch without rows."""
    if earlier is None:
        return later
    return earlier if later is None else merge(earlier, later)


def fold[Task, Answer](
    work: Callable[[Task], Answer | None],
    tasks: Sequence[Task],
    merge: Callable[[Answer, Answer], Answer],
    workers: int,
    most_unmerged: int,
) -> Answer | None:
    """Merge work(task) in the order of `tasks`, whichever thread finishes first.

    The caller works too, so that it notices Ctrl-C after each task.
    """
    folding = _Fold(work, tasks, merge, most_unmerged)
    helpers = [submit(folding.serve) for _ in range(min(workers, len(tasks)) - 1)]
    try:
        with leading(0):  # the other threads are busy
            folding.serve()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return folding.total


class _Fold[Task, Answer]:
    def __init__(
        self,
        work: Callable[[Task], Answer | None],
        tasks: Sequence[Task],
        merge: Callable[[Answer, Answer], Answer],
        most_unmerged: int,
    ) -> None:
        self.total: Answer | None = None
        self._work, self._merge = work, merge
        self._tasks = tasks
        self._n_claimed = 0
        self._finished: dict[int, Answer | None] = {}
        self._n_merged = 0
        self._most_unmerged = most_unmerged
        self._changed = threading.Condition()

    def serve(self) -> None:
        try:
            while (position := self._claim()) is not None:
                self._finished[position] = self._work(self._tasks[position])
        finally:
            with self._changed:
                self._n_claimed = len(self._tasks)  # after an error, the others stop too
                self._changed.notify_all()

    def _claim(self) -> int | None:
        """Merge what is ready, and take the next task."""
        with self._changed:
            while self._n_merged in self._finished:
                self.total = join(self._merge, self.total, self._finished.pop(self._n_merged))
                self._n_merged += 1
            self._changed.notify_all()
            while self._n_merged + self._most_unmerged <= self._n_claimed < len(self._tasks):
                self._changed.wait()
            if self._n_claimed == len(self._tasks):
                return None
            self._n_claimed += 1
            return self._n_claimed - 1
