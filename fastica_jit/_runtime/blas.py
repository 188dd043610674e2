"""BLAS held to one thread while ours work, since its idle threads spin and would fight them."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import OpenBLASController, ThreadpoolController

Counts = list[tuple[Any, int]]
"""Libraries, each with a number of threads."""


@contextmanager
def serial_blas() -> Iterator[None]:
    """For the length of a job. Jobs in different threads may overlap in any way."""
    process = _process
    own_counts = limit_this_thread()
    process.hold()
    try:
        yield
    finally:
        process.release()
        _restore(own_counts)


def limit_this_thread() -> Counts:
    """Limit the libraries that keep a count for each thread. Returns the counts that they had."""
    return _limit([library for library in _libraries() if _counts_per_thread(library)])


class _ProcessWideLimit:
    """For the libraries with one count for all threads: the first job sets it, and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_holders = 0
        self.counts: Counts = []

    def hold(self) -> None:
        with self.lock:
            if not self.n_holders:
                self.counts = _limit([library for library in _libraries() if not _counts_per_thread(library)])
            self.n_holders += 1

    def release(self) -> None:
        with self.lock:
            self.n_holders -= 1
            if not self.n_holders:
                _restore(self.counts)


@functools.cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _counts_per_thread(library: Any) -> bool:
    is_on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return is_on_openmp or library.internal_api == "mkl"


def _limit(libraries: list[Any]) -> Counts:
    before = [(library, library.num_threads) for library in libraries]
    _restore([(library, 1) for library in libraries])
    return before


def _restore(counts: Counts) -> None:
    for library, count in counts:
        library.set_num_threads(count)
    # Or else threadpoolctl would let no other thread change the count, and the last job could not lift it.
    OpenBLASController.clear_controlling_thread()


def _start_afresh() -> None:
    """A forked child does not inherit the jobs that were holding the limit."""
    global _process
    inherited, _process = _process, _ProcessWideLimit()
    if inherited.n_holders:
        _restore(inherited.counts)


_process = _ProcessWideLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
