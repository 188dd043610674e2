"""The one thread pool, and BLAS held to one thread while it works.

Numba's own parallel layers either kill forked children or abort on concurrent callers.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

Task = TypeVar("Task")
Sums = TypeVar("Sums")


class _Shared:
    """What all concurrent jobs in a process have in common."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(max(32, os.cpu_count() or 1), thread_name_prefix="fastica_jit")
        self.lock = threading.Lock()
        self.blas_holders = 0
        self.blas_limit: Any = None


_shared = _Shared()


def _start_afresh() -> None:
    """A forked child inherits neither the pool's threads nor the jobs that were holding BLAS."""
    global _shared
    inherited, _shared = _shared, _Shared()
    if inherited.blas_holders:
        inherited.blas_limit.restore_original_limits()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Idle BLAS threads spin and would fight ours. The last job to leave restores the setting."""
    shared = _shared
    with shared.lock:
        if not shared.blas_holders:
            shared.blas_limit = _blas().limit(limits=1)
        shared.blas_holders += 1
    try:
        yield
    finally:
        with shared.lock:
            shared.blas_holders -= 1
            if not shared.blas_holders:
                shared.blas_limit.restore_original_limits()


def join(merge: Callable[[Sums, Sums], Sums], earlier: Sums | None, later: Sums | None) -> Sums | None:
    """`merge`, where None stands for a stretch without rows."""
    return later if earlier is None else earlier if later is None else merge(earlier, later)


def fold(
    work: Callable[[Task], Sums | None],
    tasks: Sequence[Task],
    merge: Callable[[Sums, Sums], Sums],
    workers: int,
) -> Sums | None:
    """Merge work(task) in the order of `tasks`, whichever thread finishes first.

    The caller works too, so that it notices Ctrl-C after each task.
    """
    waiting = list(enumerate(tasks))[::-1]
    finished: dict[int, Sums | None] = {}
    lock = threading.Lock()
    total: Sums | None = None
    n_merged = 0

    def serve() -> None:
        nonlocal total, n_merged
        try:
            while True:
                with lock:
                    while n_merged in finished:
                        total = join(merge, total, finished.pop(n_merged))
                        n_merged += 1
                    if not waiting:
                        return
                    position, task = waiting.pop()
                finished[position] = work(task)
        finally:
            with lock:
                waiting.clear()  # after an error, the others stop too

    helpers = [_shared.pool.submit(serve) for _ in range(min(workers, len(tasks)) - 1)]
    try:
        serve()
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return total
