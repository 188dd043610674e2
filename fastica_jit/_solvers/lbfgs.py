"""Preconditioned L-BFGS in relative coordinates (Ablin, Cardoso and Gramfort, 2018)."""

from collections import deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from .._types import Array

State = TypeVar("State")

MEMORY = 20
HALVINGS = 8
MOST_SIGN_CHANGES = 4
"""A component that is nearly Gaussian may switch its loss for ever; it then keeps the one that it has."""
LOSS_NOISE = 2e-6
"""Smaller changes of the loss drown in float32 rounding."""


class Slope(NamedTuple):
    loss: float
    gradient: Array


class Descent(Generic[State]):
    """`move(state, step)` makes a pass, and `slope(state)` reads the loss and its gradient from it."""

    def __init__(
        self, move: Callable[[State, Array], State], slope: Callable[[State], Slope], longest_step: float
    ) -> None:
        self._move, self._slope, self._longest_step = move, slope, longest_step
        self._history: deque[tuple[Array, Array, float]] = deque(maxlen=MEMORY)

    def forget(self) -> None:
        """For when the loss itself has changed."""
        self._history.clear()

    def step(self, state: State, precondition: Callable[[Array], Array]) -> State:
        here = self._slope(state)
        step = -self._inverse_hessian_times(here.gradient, precondition)
        step *= self._longest_step / max(np.abs(step).max(), self._longest_step)
        for _ in range(HALVINGS):
            trial = self._move(state, step)
            there = self._slope(trial)
            change = there.loss - here.loss
            if not abs(change) > LOSS_NOISE:  # or unknown: the trapezoid rule needs only gradients
                change = np.vdot(here.gradient + there.gradient, step).real / 2
            if change <= 0:
                difference = there.gradient - here.gradient
                if (overlap := np.vdot(step, difference).real) > 0:
                    self._history.append((step, difference, overlap))
                return trial
            # The minimum of the parabola through both losses and the slope at the start.
            slope = float(np.vdot(here.gradient, step).real)
            step = step * min(0.5, max(0.1, -slope / (2 * (change - slope))))
        self.forget()
        return trial if np.isfinite(change) else state

    def _inverse_hessian_times(self, gradient: Array, precondition: Callable[[Array], Array]) -> Array:
        weights = []
        for step, difference, overlap in reversed(self._history):
            weights.append(np.vdot(step, gradient).real / overlap)
            gradient = gradient - weights[-1] * difference
        direction = precondition(gradient)
        for (step, difference, overlap), weight in zip(self._history, reversed(weights)):
            direction += (weight - np.vdot(difference, direction).real / overlap) * step
        return direction
