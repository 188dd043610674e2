"""The driver owns the step budget, the test of convergence, the callback and the line of progress."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._compiler.records import record
from .._core import checks
from .._core.linalg import largest
from .._core.types import Array
from .._runtime.progress import SECOND_LOOK, SOLVING, Progress
from .objective import Point
from .position import LatestStep, Position, SecondLook
from .solution import Solution, solution_near, starting_at

DEFAULT_TOL = 1e-8
LONG_FIT, RECENT_STEPS = 200, 150
"""With tol=None, a fit ends from step LONG_FIT on all rows, once RECENT_STEPS together gain less than the
sampling error. Shorter lulls are plateaus."""
FORECAST_MARGIN = 30
"""A step is kept unchecked if turn <= MARGIN * tol, and the next is expected to have turn < tol / MARGIN."""
COARSE_ERROR, COARSE_TOLS = 4e-4, 10
"""A pass may be coarse if rms(gradient) > COARSE_ERROR max(E[g'], 1) / sqrt(n), three times what the
rounding adds, and turn > COARSE_TOLS * tol, so that it will not be the last."""
PREDICTED_TOLS = 2
"""A step evaluates all components if the one before had turn <= PREDICTED_TOLS * tol."""
NEAR, MOST_NEAR_PASSES = 1e-6, 100
"""No more are coarse with turn < NEAR, in case the rounding is worse than that and holds a descent up."""
UNLIMITED = 2**62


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


@record
class Step:
    """What a solver proposes."""

    w: Array
    turns: Array
    """1 - |cos| of the angle by which a plain step moves each component that is being worked on."""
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


@record
class SilentDriver:
    """Serves all the solvers of one fit, which share its budget."""

    tol: float
    max_iter: int
    long_fit: int
    turns: Array
    gains: Array
    """Both have an entry for each step so far, and room for more."""
    n_steps: int = 0
    n_iter: int = 0
    n_on_subsamples: int = 0
    was_stopped: bool = False
    may_end_next: bool = False
    """Whether the next step may end the fit, and so needs the true values of all components."""
    n_extracted: int = 0
    """In deflation, the leading components that have settled."""

    @property
    def latest_turn(self) -> float:
        return self.turns[self.n_steps - 1] if self.n_steps else 0.0

    @property
    def may_go_on(self) -> bool:
        return self.n_iter < self.max_iter and not self.was_stopped

    def begin(self, tol: float, on_subsample: bool = False, most_steps: int = UNLIMITED) -> Run:
        return Run(
            self, tol, on_subsample, self.n_iter, min(self.max_iter, self.n_iter + most_steps), self.n_steps
        )

    def note(self, step: Step, turn: float, run: Run) -> None:
        if self.n_steps == len(self.turns):
            self.turns, self.gains = _doubled(self.turns), _doubled(self.gains)
        self.turns[self.n_steps], self.gains[self.n_steps] = turn, step.gain
        self.n_steps += 1

    def look_again_at(self, solution: Solution) -> None:
        """The second look begins."""

    def confine(self, refitted: Array, basis: Array) -> None:
        """The steps to come are of those components alone, in the coordinates of `basis`."""


@control
def silent_driver(tol: float, max_iter: int, long_fit: int) -> SilentDriver:
    return SilentDriver(tol, max_iter, long_fit, np.empty(64), np.empty(64))


@record
class Run:
    """One solver's steps.

    Components that are found one by one each get the whole budget: their runs all begin at the same `n_iter`,
    and the slowest sets the driver's.
    """

    driver: SilentDriver
    tol: float
    on_subsample: bool
    n_iter: int
    last_iter: int
    first_step: int
    is_over: bool = False
    has_settled: bool = False
    gains_noise: bool = False
    settled_turn: float = -math.inf
    n_near: int = 0

    def ends_with(self, step: Step) -> bool:
        """Take a step. Whether it has settled, or spent the budget."""
        driver, turn = self.driver, largest(step.turns)
        self.n_iter += 1
        driver.n_iter = max(driver.n_iter, self.n_iter)
        driver.n_on_subsamples += self.on_subsample
        if not driver.was_stopped:
            driver.note(step, turn, self)

        is_foreseen = FORECAST_MARGIN * step.forecast < self.tol
        self.settled_turn = max(FORECAST_MARGIN * self.tol if is_foreseen else self.tol, step.resolution)
        is_long = not self.on_subsample and self.n_iter - driver.n_on_subsamples >= driver.long_fit
        has_history = is_long and driver.n_steps - self.first_step >= RECENT_STEPS
        gains_noise = has_history and _recent_gain(driver.gains, driver.n_steps) < 1
        driver.may_end_next = not self.on_subsample and (gains_noise or turn <= PREDICTED_TOLS * self.tol)
        point = step.point
        if point is not None and not self.on_subsample and (point.is_coarse or point.is_predicted):
            self.settled_turn = -math.inf
            gains_noise = gains_noise and not point.is_predicted
        self.has_settled = turn <= self.settled_turn
        self.gains_noise = gains_noise and turn > self.settled_turn
        is_spent = math.isnan(turn) or self.n_iter >= self.last_iter or driver.was_stopped
        self.is_over = self.has_settled or self.gains_noise or is_spent
        return self.is_over

    def may_be_last(self, turn: float) -> bool:
        return turn <= COARSE_TOLS * self.tol and not self.on_subsample

    def allows_coarse(self, near: Point, mean_square_gradient: float, turn: float, n: int) -> bool:
        """For a pass over n rows, of which those are expected."""
        self.n_near += turn < NEAR
        is_above_rounding = n * mean_square_gradient > (COARSE_ERROR * max(largest(near.dg), 1.0)) ** 2
        return is_above_rounding and not self.may_be_last(turn) and self.n_near < MOST_NEAR_PASSES

    def solution(self, step: Step) -> Solution:
        """From its last step."""
        unsettled = _are_unsettled(step.turns, math.inf if self.gains_noise else self.settled_turn)
        point = step.point
        if point is None:
            found = starting_at(step.w)
            found.unsettled = unsettled
        else:
            found = solution_near(point, step.w, unsettled)
        found.gains_noise = self.gains_noise
        return found


class Driver(SilentDriver):
    """That of a user's call: it checks the options, and tells of each step."""

    after_step: Callable[[], object] | None = None

    def __init__(
        self,
        tol: float | None,
        max_iter: int,
        callback: Callback | None = None,
        progress: Progress | None = None,
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of one Iteration, not {callback!r}.")
        long_fit = LONG_FIT if tol is None else UNLIMITED
        tol = DEFAULT_TOL if tol is None else checks.non_negative("tol", tol)
        max_iter = min(checks.count("max_iter", max_iter), UNLIMITED)
        super().__init__(**vars(silent_driver(tol, max_iter, long_fit)))
        self.callback, self.progress = callback, progress
        self._latest: LatestStep | None = None
        self._second_look: SecondLook | None = None

    @property
    def course(self) -> Course:
        return Course(self.n_iter, self.turns[: self.n_steps].copy(), self.was_stopped)

    @property
    def position(self) -> Position | None:
        """None before the first step."""
        return self._latest.position if self._latest else None

    def go_on_after(self, history: Array, n_iter: int, n_on_subsamples: int) -> None:
        """The steps of an earlier call count too."""
        self.turns, self.gains = np.append(history, self.turns), np.append(history * np.nan, self.gains)
        self.n_steps, self.n_iter, self.n_on_subsamples = len(history), n_iter, n_on_subsamples

    def look_again_at(self, solution: Solution) -> None:
        w, self.n_extracted = solution.w, 0
        self._second_look = SecondLook(w, solution.gains_noise, np.zeros(len(w), bool), w)
        if self._latest:
            self._latest = self._latest._replace(on_subsample=False, second_look=self._second_look)
        if self.progress:
            self.progress.enter(SECOND_LOOK)

    def confine(self, refitted: Array, basis: Array) -> None:
        assert self._second_look
        self._second_look = self._second_look._replace(refitted=refitted, basis=basis)

    def note(self, step: Step, turn: float, run: Run) -> None:
        super().note(step, turn, run)
        look = self._second_look
        self._latest = LatestStep(
            step.w, self.n_steps, turn, run.tol, run.on_subsample, self.n_extracted, look
        )
        if self.progress:
            self.progress.enter(SECOND_LOOK if look else SOLVING, self._latest)
        if self.after_step:
            self.after_step()
        if self.callback:
            n_passes = self.progress.n_passes if self.progress else 0.0
            self.was_stopped = bool(self.callback(Iteration(self.n_steps, np.array(step.w), turn, n_passes)))

    def run(
        self,
        steps: Iterable[Step],
        *,
        tol: float | None = None,
        most_steps: int = UNLIMITED,
        counted_from: int | None = None,
        on_subsample: bool = False,
    ) -> Solution:
        """For a solver that is a generator: take its steps until the run ends, or they do."""
        run = self.begin(self.tol if tol is None else tol, on_subsample, most_steps)
        run.n_iter = run.n_iter if counted_from is None else counted_from
        for step in steps:
            if run.ends_with(step):
                break
        return run.solution(step)


@formula
def _doubled(values: Array) -> Array:
    return np.concatenate([values, values])


@formula
def _recent_gain(gains: Array, n_steps: int) -> float:
    return gains[n_steps - RECENT_STEPS : n_steps].sum()


@formula
def _are_unsettled(turns: Array, settled_turn: float) -> Array:
    return ~(turns <= settled_turn)  # so NaN is unsettled
