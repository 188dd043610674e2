"""Preconditioned L-BFGS (Ablin, Cardoso and Gramfort, 2018), which needs nothing of a loss but its slope."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, NamedTuple

import numpy as np

from .._core.types import Array
from .descent import MOST_TRIALS, Loss, Slope, State

MEMORY = 20
LEAST_SHRINKING, MOST_SHRINKING = 0.5, 0.1
"""The factors by which a failed step is shortened for the next trial."""


class _Secant(NamedTuple):
    step: Array
    change: Array
    """Of the gradient over that step."""
    overlap: float


class LBFGS(Generic[State]):
    def __init__(self, loss: Loss[State], precondition: Callable[[State, Array], Array]) -> None:
        """`precondition` multiplies by an approximate inverse Hessian at a state, once for each step."""
        self.loss, self._precondition = loss, precondition
        self._secants: deque[_Secant] = deque(maxlen=MEMORY)

    def advance(self, state: State, here: Slope) -> tuple[State, float]:
        loss = self.loss
        step = -self._inverse_hessian_times(state, here.gradient)
        step *= loss.longest_step / max(np.abs(step).max(), loss.longest_step)
        for _ in range(MOST_TRIALS):
            trial = loss.move(state, step)
            there = loss.slope(trial)
            rise = here.rise_to(there, step)
            if rise <= 0:
                change = there.gradient - here.gradient
                if (overlap := _dot(step, change)) > 0:
                    self._secants.append(_Secant(step, change, overlap))
                return trial, rise
            # The minimum of the parabola through both losses and the slope at the start.
            slope = _dot(here.gradient, step)
            step = step * min(LEAST_SHRINKING, max(MOST_SHRINKING, -slope / (2 * (rise - slope))))
        self._secants.clear()
        return trial if np.isfinite(rise) else state, rise

    def forget(self, components: Array) -> None:
        self._secants.clear()

    def _inverse_hessian_times(self, state: State, gradient: Array) -> Array:
        weights = []
        for step, change, overlap in reversed(self._secants):
            weights.append(_dot(step, gradient) / overlap)
            gradient = gradient - weights[-1] * change
        direction = self._precondition(state, gradient)
        for (step, change, overlap), weight in zip(self._secants, reversed(weights)):
            direction += (weight - _dot(change, direction) / overlap) * step
        return direction


def _dot(a: Array, b: Array) -> Any:
    return np.vdot(a, b).real
