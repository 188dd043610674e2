"""The one loop. It owns the step budget, the test of convergence, the callback and the progress bar."""

import math
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from .._core import checks, rules
from .._core.types import Array
from .._runtime.progress import Progress
from .solution import Point, Solution

DEFAULT_TOL = 1e-8
LONG_FIT = 200
"""Steps on all rows after which, with tol=None, a fit may end because it gains nothing but noise."""
RECENT_STEPS = 150
"""It ends when so many together have gained less than the sampling error. Shorter lulls are plateaus."""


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
        The largest change of a component's direction, as 1 - |cos|. It is compared with `tol`.
    n_passes : float
        Reads of the data so far.
    """

    n_iter: int
    w: Array
    turn: float
    n_passes: float


Callback = Callable[[Iteration], object]


class Step(NamedTuple):
    """What a solver proposes."""

    w: Array
    turns: Array
    """1 - |cos| of the angle by which a plain step turns each component that is being worked on."""
    point: Point | None = None
    """The last one evaluated."""
    forecast: float = math.inf
    """The largest turn that is expected of the next step."""
    resolution: float = -math.inf
    """The solver cannot tell a turn so small from none."""
    gain: float = math.nan
    """By how many sampling errors the step before has lowered the loss."""


class Course(NamedTuple):
    """How a fit went."""

    n_iter: int
    history: Array
    was_stopped: bool


class Driver:
    """Serves all the solvers of one fit, which share its budget."""

    def __init__(
        self,
        tol: float | None,
        max_iter: int,
        callback: Callback | None = None,
        progress: Progress | None = None,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of one Iteration, not {callback!r}.")
        self.tol = DEFAULT_TOL if tol is None else checks.non_negative("tol", tol)
        self.max_iter = checks.count("max_iter", max_iter)
        self.n_iter = 0
        self.was_stopped = False
        self._long_fit = LONG_FIT if tol is None else math.inf
        self._n_on_subsamples = 0
        self._history: list[float] = []
        self._callback = callback
        self._progress = progress or Progress()

    @property
    def may_go_on(self) -> bool:
        return self.n_iter < self.max_iter and not self.was_stopped

    @property
    def is_watched(self) -> bool:
        return self._callback is not None

    @property
    def course(self) -> Course:
        return Course(self.n_iter, np.array(self._history), self.was_stopped)

    def run(
        self,
        steps: Iterable[Step],
        *,
        tol: float | None = None,
        most_steps: float = math.inf,
        counted_from: int | None = None,
        on_subsample: bool = False,
    ) -> Solution:
        """Take one of the `steps`, and more until they settle, spend the budget or run out.

        Components that are found one by one each get the whole budget: their steps are all `counted_from` the
        same number, and the slowest sets `n_iter`.
        """
        tol = self.tol if tol is None else tol
        n_iter = self.n_iter if counted_from is None else counted_from
        last_iter = min(self.max_iter, n_iter + most_steps)
        gains: deque[float] = deque([math.nan], RECENT_STEPS)
        for step in steps:
            n_iter += 1
            self._n_on_subsamples += on_subsample
            largest = float(step.turns.max())
            self._announce(step.w, largest)
            limit = _limit(step, tol, is_final=not on_subsample)
            gains.append(step.gain)
            is_long = not on_subsample and n_iter - self._n_on_subsamples >= self._long_fit
            gains_noise = is_long and largest > limit and sum(gains) < 1
            is_over = math.isnan(largest) or n_iter >= last_iter or self.was_stopped
            if largest <= limit or gains_noise or is_over:
                break
        self.n_iter = max(self.n_iter, n_iter)
        is_settled = (step.turns <= limit) | gains_noise  # so NaN is unsettled
        return replace(Solution.of(step.w, ~is_settled, step.point), gains_noise=gains_noise)

    def count(self, history: Array) -> None:
        """Take the steps that compiled code has made out of the budget."""
        self.n_iter += len(history)
        self._history += history.tolist()

    def _announce(self, w: Array, turn: float) -> None:
        if self.was_stopped:
            return
        self._history.append(turn)
        number = len(self._history)
        self._progress.latest_step = number, turn
        if self._callback:
            self.was_stopped = bool(
                self._callback(Iteration(number, w.copy(), turn, self._progress.n_passes))
            )


def _limit(step: Step, tol: float, is_final: bool) -> float:
    """The turn up to which a component has settled. A coarse pass never has the last word."""
    if is_final and step.point and step.point.is_coarse:
        return -math.inf
    return max(rules.settling_turn(tol, step.forecast), step.resolution)
