"""Steps downhill on a loss, and preconditioned L-BFGS (Ablin, Cardoso and Gramfort, 2018) to find them."""

import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import allocating_kernel, control
from .._compiler.records import record
from .._core.linalg import NEVER_ZERO, count, inner_product, scaled, single
from .._core.types import Array
from .driver import Run, Step
from .solution import Solution

MOST_TRIALS = 8
"""Passes for one step."""
MOST_SIGN_CHANGES = 4
"""A component that is nearly Gaussian may switch its loss for ever; it then keeps the one that it has."""
MEMORY = 20
LEAST_SHRINKING, MOST_SHRINKING = 0.5, 0.1
"""The factors by which L-BFGS shortens a failed step for the next trial."""


@record
class Slope:
    loss: float
    gradient: Array
    noise: float
    """Of the loss, from rounding."""

    def rise_to(self, there: "Slope", step: Array) -> float:
        """Where the losses are too close, or unknown, the trapezoid rule needs only the gradients."""
        rise = there.loss - self.loss
        if abs(rise) > max(self.noise, there.noise):
            return rise
        return (inner_product(self.gradient, step) + inner_product(there.gradient, step)) / 2


class Loss(Protocol):
    """Something to descend. A state holds the results of a pass, which only `move` makes."""

    longest_step: float
    sampling_error: float
    """By how much other rows of the same kind would change the loss. NaN if that is not known."""
    signs: Array
    """1 or -1 for each component: peaked and flat sources lie at opposite extremes of a contrast."""

    def signs_for(self, state: Any) -> Array:
        """The signs that this state calls for."""

    def arrive(self, state: Any) -> tuple[Step, Slope]:
        """Called once for each state that the descent reaches."""

    def slope(self, state: Any) -> Slope: ...

    def precondition(self, state: Any, gradient: Array) -> Array:
        """Multiply by an approximate inverse Hessian, once for each step."""

    def move(self, state: Any, step: Array) -> Any: ...


class Minimizer(Protocol):
    """Finds steps, and learns the loss's curvature from them."""

    @property
    def loss(self) -> Any: ...

    def advance(self, state: Any, here: Slope) -> tuple[Any, float]:
        """A better state, and by how much the loss has risen."""

    def forget(self, components: Array) -> None:
        """Their signs have changed, so what was learnt is of another loss."""


@record
class Descent:
    minimizer: Minimizer
    state: Any
    here: Slope
    step: Step
    """The one that is proposed here."""
    n_sign_changes: Array

    def advance(self) -> None:
        loss = self.minimizer.loss
        self.state, rise = self.minimizer.advance(self.state, self.here)
        loss.signs, self.n_sign_changes, flips = followed(
            loss.signs, loss.signs_for(self.state), self.n_sign_changes
        )
        if count(flips):
            self.minimizer.forget(flips)
        self.step, self.here = loss.arrive(self.state)
        self.step.gain = -rise / loss.sampling_error

    def until_end_of(self, run: Run) -> Solution:
        while not run.ends_with(self.step):
            self.advance()
        return run.solution(self.step)

    def __iter__(self) -> Iterator[Step]:
        while True:
            yield self.step
            self.advance()


@control
def descent(minimizer: Minimizer, state: Any) -> Descent:
    loss = minimizer.loss
    loss.signs = loss.signs_for(state)
    step, here = loss.arrive(state)
    return Descent(minimizer, state, here, step, scaled(0.0, loss.signs))


@formula
def followed(signs: Array, wanted: Array, n_changes: Array) -> tuple[Array, Array, Array]:
    """The signs that hold from now on, how often each has changed, and which have just done so."""
    flips = ((wanted != signs) & (n_changes < MOST_SIGN_CHANGES)).copy()
    return np.where(flips, wanted, signs).copy(), (n_changes + flips).copy(), flips


@formula
def shortened(step: Array, longest: float) -> tuple[Array, float]:
    """So that no entry exceeds `longest`; and its largest entry then."""
    size = np.abs(step).max()
    return step * (longest / np.maximum(size, longest)), np.minimum(size, longest)


@record
class LBFGS:
    loss: Loss
    steps: Array
    changes: Array
    """Of the gradient over each step. Both are rings of matrices in single precision."""
    n_secants: int = 0

    def advance(self, state: Any, here: Slope) -> tuple[Any, float]:
        loss = self.loss
        rest, weights = _newest_to_oldest(self.steps, self.changes, self.n_secants, here.gradient)
        step = _oldest_to_newest(
            self.steps, self.changes, self.n_secants, loss.precondition(state, rest), weights
        )
        step, _ = shortened(step, loss.longest_step)
        for _ in range(MOST_TRIALS):
            trial = loss.move(state, step)
            there = loss.slope(trial)
            rise = here.rise_to(there, step)
            slope = inner_product(here.gradient, step)
            if rise <= 0:
                if inner_product(there.gradient, step) > slope:
                    _remember(
                        self.steps,
                        self.changes,
                        self.n_secants % len(self.steps),
                        step,
                        here.gradient,
                        there.gradient,
                    )
                    self.n_secants += 1
                return trial, rise
            # The minimum of the parabola through both losses and the slope at the start.
            share = -slope / (2 * (rise - slope) + NEVER_ZERO)
            step = scaled(min(share, LEAST_SHRINKING) if share > MOST_SHRINKING else MOST_SHRINKING, step)
        self.n_secants = 0
        return trial if math.isfinite(rise) else state, rise

    def forget(self, components: Array) -> None:
        self.n_secants = 0


@control
def lbfgs(loss: Loss, w: Array, memory: int = MEMORY) -> LBFGS:
    """For steps of the shape and type of w."""
    return LBFGS(loss, _ring(w, memory), _ring(w, memory))


@formula
def _ring(w: Array, memory: int) -> Array:
    return np.empty_like(single(w), shape=(memory, *w.shape))


@formula
def _remember(steps: Array, changes: Array, slot: int, step: Array, before: Array, after: Array) -> None:
    steps[slot], changes[slot] = step, after - before


@allocating_kernel
def _newest_to_oldest(steps: Array, changes: Array, n_secants: int, gradient: Array) -> tuple[Array, Array]:
    """The first loop of the recursion (Nocedal, 1980)."""
    memory = len(steps)
    weights = np.empty(memory)
    for age in range(min(n_secants, memory)):
        slot = (n_secants - 1 - age) % memory
        gradient, weights[slot] = _corrected(gradient, 0.0, steps, changes, slot)
    return gradient, weights


@allocating_kernel
def _oldest_to_newest(
    steps: Array, changes: Array, n_secants: int, direction: Array, weights: Array
) -> Array:
    """The second, and the sign that leads downhill."""
    memory = len(steps)
    for number in range(max(0, n_secants - memory), n_secants):
        direction, _ = _corrected(direction, weights[number % memory], changes, steps, number % memory)
    return scaled(-1.0, direction)


@formula
def _corrected(
    vector: Array, weight: float, probes: Array, corrections: Array, slot: int
) -> tuple[Array, float]:
    probe, correction = probes[slot].astype(vector.dtype), corrections[slot].astype(vector.dtype)
    along = inner_product(probe, vector) / inner_product(probe, correction)
    return vector + (weight - along) * correction, along
