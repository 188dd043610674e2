"""Preconditioned L-BFGS in relative coordinates (Ablin, Cardoso and Gramfort, 2018), for any `Loss`."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from .._core.types import Array
from .driver import Step

State = TypeVar("State")
Preconditioner = Callable[[Array], Array]

MEMORY = 20
CURVATURE_EVERY = 12
"""A loss whose preconditioner costs a pass renews it after so many steps."""
MOST_TRIALS = 8
LEAST_SHRINKING, MOST_SHRINKING = 0.5, 0.1
"""The factors by which a failed step is shortened for the next trial."""
MOST_SIGN_CHANGES = 4
"""A component that is nearly Gaussian may switch its loss for ever; it then keeps the one that it has."""
LOSS_NOISE = 2e-6
"""Smaller changes of the loss drown in float32 rounding."""


class Slope(NamedTuple):
    loss: float
    gradient: Array


class Loss(ABC, Generic[State]):
    """Something to descend. A state holds the results of a pass, which only `move` makes."""

    longest_step: float
    signs: Array
    """1 or -1 for each component: peaked and flat sources lie at opposite extremes of a contrast."""

    def signs_for(self, state: State) -> Array:
        """The signs that this state calls for."""
        return np.ones(1)

    def flip(self, chosen: Array) -> None:
        self.signs = np.where(chosen, -self.signs, self.signs)

    @abstractmethod
    def propose(self, state: State) -> Step:
        """Called once for each state that the descent reaches."""

    @abstractmethod
    def preconditioner(self, state: State) -> Preconditioner:
        """Multiplies by an approximate inverse Hessian. Called once for each state that it leaves."""

    @abstractmethod
    def slope(self, state: State) -> Slope: ...

    @abstractmethod
    def move(self, state: State, step: Array) -> State: ...


class _Secant(NamedTuple):
    step: Array
    change: Array
    """Of the gradient over that step."""
    overlap: float


def descent(loss: Loss[State], state: State) -> Iterator[Step]:
    """Steps downhill from `state`, without end."""
    secants: deque[_Secant] = deque(maxlen=MEMORY)
    loss.signs = loss.signs_for(state)
    n_changes = np.zeros(len(loss.signs), int)
    while True:
        yield loss.propose(state)
        state = _line_search(loss, state, secants)
        flips = (loss.signs_for(state) != loss.signs) & (n_changes < MOST_SIGN_CHANGES)
        if flips.any():
            loss.flip(flips)
            n_changes += flips
            secants.clear()  # they were those of another loss


def _line_search(loss: Loss[State], state: State, secants: deque[_Secant]) -> State:
    here = loss.slope(state)
    step = -_inverse_hessian_times(here.gradient, loss.preconditioner(state), secants)
    step *= loss.longest_step / max(np.abs(step).max(), loss.longest_step)
    for _ in range(MOST_TRIALS):
        trial = loss.move(state, step)
        there = loss.slope(trial)
        rise = there.loss - here.loss
        if not abs(rise) > LOSS_NOISE:  # or unknown: the trapezoid rule needs only gradients
            rise = _dot(here.gradient + there.gradient, step) / 2
        if rise <= 0:
            change = there.gradient - here.gradient
            if (overlap := _dot(step, change)) > 0:
                secants.append(_Secant(step, change, overlap))
            return trial
        # The minimum of the parabola through both losses and the slope at the start.
        slope = _dot(here.gradient, step)
        step = step * min(LEAST_SHRINKING, max(MOST_SHRINKING, -slope / (2 * (rise - slope))))
    secants.clear()
    return trial if np.isfinite(rise) else state


def _inverse_hessian_times(gradient: Array, precondition: Preconditioner, secants: deque[_Secant]) -> Array:
    weights = []
    for step, change, overlap in reversed(secants):
        weights.append(_dot(step, gradient) / overlap)
        gradient = gradient - weights[-1] * change
    direction = precondition(gradient)
    for (step, change, overlap), weight in zip(secants, reversed(weights)):
        direction += (weight - _dot(change, direction) / overlap) * step
    return direction


def _dot(a: Array, b: Array) -> Any:
    return np.vdot(a, b).real
