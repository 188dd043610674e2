"""Tasks that compiled code shares out among threads, with no Python between them.

A job's thread, the leader, has a crew of helpers and a board on which it posts tasks. Each member claims the
next by an atomic counter. So nobody waits for a helper that is asleep, busy elsewhere, or lost in a fork.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .._runtime import threads
from .._runtime.blas import limit_this_thread
from .foreign import call_at
from .jit import ENABLED, kernel, nested, table
from .linking import declare, emit_unchecked, unit_of

UNCLAIMED, UNFINISHED, FAILURES, FUNCTION, ARGUMENTS, COUNT, MEMBERS, SEATS = range(8)
"""The words of a board. From SEATS on, each member has two: whether it sleeps, and the lock it waits on."""
LEADER = 0
YIELDS = 1000
"""How often a waiting thread offers its core to others before it sleeps: for about half a millisecond."""

_yield_core = types.ExternalFunction("SwitchToThread" if os.name == "nt" else "sched_yield", types.intc())
_acquire = types.ExternalFunction("PyThread_acquire_lock", types.intc(types.intp, types.intc))
_release = types.ExternalFunction("PyThread_release_lock", types.void(types.intp))
_thread_value = types.ExternalFunction("PyThread_tss_get", types.intp(types.intp))
_idle: list["_Crew"] = []

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)  # a child does not inherit the threads


def share(task: Callable[..., None], count: int, *arguments: Any) -> None:
    """Call the kernel task(number, *arguments) for each number below `count`, in any order."""
    for number in range(count):
        task(number, *arguments)


@contextmanager
def crew_of(size: int) -> Iterator[None]:
    """Meanwhile this thread's tasks are shared among so many threads."""
    if size < 2 or not ENABLED:
        yield
        return
    crew = None
    with suppress(IndexError):
        crew = _idle.pop()
    if crew is None or crew.size < size:
        crew = _Crew(size)
    crew.board[MEMBERS] = size
    try:
        with threads.leading(crew.board.ctypes.data):
            yield
    finally:
        _idle.append(crew)


class _Crew:
    def __init__(self, size: int) -> None:
        self.size = size
        self.board = np.zeros(SEATS + 2 * size, np.int64)
        for member in range(size):
            self.board[SEATS + 2 * member + 1] = threads.held_lock()
        _serve(self.board.ctypes.data, LEADER)  # compiles here, where Ctrl-C is heard
        for member in range(1, size):
            threading.Thread(target=self._help, args=(member,), name="fastica_jit", daemon=True).start()

    def _help(self, member: int) -> None:
        limit_this_thread()
        _serve(self.board.ctypes.data, member)


def _atomic(operation: str) -> Any:
    """(board, word, value) -> the word as it was."""

    def emit(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        board, word, value = values
        pointer = builder.gep(builder.inttoptr(board, cgutils.intp_t.as_pointer()), [word])
        if operation == "load":
            return builder.load_atomic(pointer, "seq_cst", align=8)
        return builder.atomic_rmw(operation, pointer, value, "seq_cst")

    return intrinsic(lambda _, board, word, value: (types.intp(types.intp, types.intp, types.intp), emit))


_load, _swap, _add = map(_atomic, ("load", "xchg", "add"))


@nested
def _wake(board: int, member: int) -> None:
    if _swap(board, SEATS + 2 * member, 0):
        _release(_load(board, SEATS + 2 * member + 1, 0))


@kernel
def _serve(board: int, member: int) -> None:
    """Do the tasks that are posted: a helper for ever, and the leader until all are finished."""
    seat, n_yields = SEATS + 2 * member, 0
    while member != LEADER or _load(board, UNFINISHED, 0):
        is_wanted = member < _load(board, MEMBERS, 0) and _load(board, UNCLAIMED, 0) > 0
        left = _add(board, UNCLAIMED, -1) if is_wanted else 0
        if left > 0:
            number = _load(board, COUNT, 0) - left
            _add(board, FAILURES, call_at(_load(board, FUNCTION, 0), _load(board, ARGUMENTS, 0), number))
            if _add(board, UNFINISHED, -1) == 1:
                _wake(board, LEADER)
            n_yields = 0
        elif n_yields < YIELDS:
            n_yields += 1
            _yield_core()
        elif n_yields == YIELDS:
            n_yields += 1
            _swap(board, seat, 1)  # and then one more look, or a call to wake might just have been missed
        else:
            n_yields = 0
            _acquire(_load(board, seat + 1, 0), 1)


@table
def _board_key() -> Any:
    return np.array([threads.BOARD_KEY])


@nested
def _lead(function: int, arguments: int, count: int) -> int:
    """The number of tasks that have failed. Those that share tasks of their own do them alone."""
    board = _thread_value(_board_key()[0]) if count > 1 else 0
    if not board or _load(board, COUNT, 0):
        n_failures = 0
        for number in range(count):
            n_failures += call_at(function, arguments, number)
        return n_failures
    _swap(board, FUNCTION, function)
    _swap(board, ARGUMENTS, arguments)
    _swap(board, COUNT, count)
    _swap(board, UNFINISHED, count)
    _swap(board, UNCLAIMED, count)
    for member in range(1, min(count, _load(board, MEMBERS, 0))):
        _wake(board, member)
    _serve(board, LEADER)
    _swap(board, COUNT, 0)
    return _swap(board, FAILURES, 0)


def _share_signature(kinds: Sequence[Any], keywords: dict[str, Any]) -> Any:
    task, *others = kinds
    return types.none(task, *task.templates[0].unit.build(others).signature.args)


def _emit_share(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
    """The arguments wait on the leader's stack, for a function (their address, a number) -> has failed."""
    (task, *kinds), (_, count, *arguments) = signature.args, values
    word = cgutils.intp_t
    packed = cgutils.alloca_once_value(builder, cgutils.make_anonymous_struct(builder, arguments))
    function = ir.Function(
        builder.module, ir.FunctionType(word, [word, word]), builder.module.get_unique_name("task")
    )
    function.linkage = "internal"
    body = ir.IRBuilder(function.append_basic_block())
    address, number = function.args
    unpacked = cgutils.unpack_tuple(body, body.load(body.inttoptr(address, packed.type)), len(arguments))
    build = task.templates[0].unit.link(context, kinds)
    status, _ = emit_unchecked(context, body, build, [number, *unpacked])
    body.ret(body.zext(status.is_error, word))

    lead = unit_of(_lead).link(context, [types.int64] * 3)
    job = builder.ptrtoint(function, word), builder.ptrtoint(packed, word), count
    _, n_failures = emit_unchecked(context, builder, lead, job)
    with builder.if_then(cgutils.is_not_null(builder, n_failures), likely=False):
        context.call_conv.return_user_exc(builder, MemoryError, ("A task has run out of memory.",))
    return context.get_dummy_value()


declare(share, _share_signature, _emit_share)
