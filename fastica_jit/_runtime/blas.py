"""BLAS held to one thread while ours work, since its idle threads spin and would fight them."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from threadpoolctl import OpenBLASController, ThreadpoolController

from .forking import imported, no_fork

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
        _set(own_counts)


def limit_this_thread() -> Counts:
    """Limit the libraries that keep a count for each thread. Returns the counts that they had."""
    return _limit(_libraries().per_thread)


class _ProcessWideLimit:
    """For the libraries with one count for all threads: the first job sets it, and the last lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_holders = 0
        self.counts: Counts = []

    def hold(self) -> None:
        with self.lock:
            if not self.n_holders:
                self.counts = _limit(_libraries().process_wide)
            self.n_holders += 1

    def release(self) -> None:
        with self.lock:
            self.n_holders -= 1
            if not self.n_holders:
                _set(self.counts)


class _Libraries(NamedTuple):
    per_thread: list[Any]
    process_wide: list[Any]


@functools.cache
@no_fork
def _libraries() -> _Libraries:
    imported("scipy.linalg")  # SciPy has a BLAS of its own, which must be loaded to be found
    found = ThreadpoolController().select(user_api="blas").lib_controllers
    per_thread = list(filter(_counts_per_thread, found))
    return _Libraries(per_thread, [library for library in found if library not in per_thread])


def _counts_per_thread(library: Any) -> bool:
    is_on_openmp = library.internal_api == "openblas" and library.threading_layer == "openmp"
    return is_on_openmp or library.internal_api == "mkl"


def _limit(libraries: list[Any]) -> Counts:
    before = [(library, count) for library in libraries if (count := library.num_threads) != 1]
    _set([(library, 1) for library, _ in before])
    return before


def _set(counts: Counts) -> None:
    if not counts:
        return
    for library, count in counts:
        library.set_num_threads(count)
    # Or else threadpoolctl would let no other thread change the count, and the last job could not lift it.
    OpenBLASController.clear_controlling_thread()


def _start_afresh() -> None:
    """A forked child does not inherit the jobs that were holding the limit."""
    global _process
    inherited, _process = _process, _ProcessWideLimit()
    if inherited.n_holders:
        _set(inherited.counts)


_process = _ProcessWideLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
