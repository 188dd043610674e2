"""A child that is forked while another thread compiles or imports would wait for that thread for ever."""

import functools
import importlib
import os
from typing import Any

from llvmlite.binding import ffi
from numba.core.compiler_lock import global_compiler_lock

no_fork = global_compiler_lock
"""A fork waits for whoever holds it. Numba does so while it compiles."""


def _before_fork() -> None:
    no_fork.acquire()
    ffi.lib._lock.__enter__()  # a thread takes LLVM's lock again as it frees what it has compiled with


def _after_fork() -> None:
    ffi.lib._lock.__exit__(None, None, None)
    no_fork.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork)


@functools.cache
def imported(name: str) -> Any:
    """A module that is too slow to import before it is needed."""
    with no_fork:
        return importlib.import_module(name)
