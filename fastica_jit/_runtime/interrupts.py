"""Ctrl-C while code is compiled or loaded. LLVM then calls back into Python, where it would be lost."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


class _Deferring:
    """A signal handler that stands in for another."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler = handler
        self.pending: list[tuple[Any, ...]] = []

    def __call__(self, *arguments: Any) -> None:
        self.pending.append(arguments)

    def deliver(self) -> None:
        while self.pending:
            self.handler(*self.pending.pop())


@contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Until the end of this block, or of the next one inside it."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    deferring = handler if isinstance(handler, _Deferring) else _Deferring(handler)
    signal.signal(signal.SIGINT, deferring)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        deferring.deliver()
