"""What a running job tells the outside: passes made, a progress bar, and the user's callback."""

import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ._types import Array

QUIET_SECONDS = 2.0


@dataclass(frozen=True)
class Iteration:
    """What `callback` receives after each step. Returning True from it stops the fit.

    Attributes
    ----------
    n_iter : int
        Steps so far, this one included.
    w : ndarray of shape (k, k)
        The current estimate in whitened space, not yet sorted or signed.
    turn : float
        The measure of convergence that is compared with `tol`.
    n_passes : float
        Reads of the data so far.
    """

    n_iter: int
    w: Array
    turn: float
    n_passes: float


Callback = Callable[[Iteration], object]


class Monitor:
    """Back ends `count` rows from any thread; solvers `step` from the caller's."""

    def __init__(self, progress: bool | None = False, callback: Callback | None = None) -> None:
        self.n_rows = 1
        self.turns: list[float] = []
        self.stopped = False
        self._progress, self._callback = progress, callback
        self._rows_read = 0
        self._started = time.monotonic()
        self._bar: Any = None
        self._lock = threading.Lock()

    @property
    def n_passes(self) -> float:
        return self._rows_read / self.n_rows

    def count(self, rows: int) -> None:
        with self._lock:
            self._rows_read += rows
            if self._bar is None and self._bar_is_due():
                from tqdm.auto import tqdm

                layout = "ICA: {n:.2f} of at least {total} passes |{bar}| {elapsed}{postfix}"
                self._bar = tqdm(total=1, bar_format=layout, miniters=0, leave=False)
            if self._bar is not None:
                if self.turns:
                    self._bar.set_postfix_str(
                        f"step {len(self.turns)}, turn {self.turns[-1]:.0e}", refresh=False
                    )
                self._bar.total = int(self.n_passes) + 1
                self._bar.update(self.n_passes - self._bar.n)

    def step(self, w: Array, turn: float) -> None:
        self.turns.append(turn)
        if self._callback and self._callback(Iteration(len(self.turns), w.copy(), turn, self.n_passes)):
            self.stopped = True

    def close(self) -> None:
        with self._lock:
            self._progress = False
            if self._bar is not None:
                self._bar.close()
                self._bar = None

    def _bar_is_due(self) -> bool:
        if self._progress is not None:
            return self._progress
        if time.monotonic() - self._started < QUIET_SECONDS:
            return False
        return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
