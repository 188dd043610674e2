"""Steps downhill on a loss. How each is found is up to a search: `lbfgs` or `partitioned`."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from .._core.types import Array
from .driver import Step
from .solution import LOSS_NOISE

State = TypeVar("State")

MOST_TRIALS = 8
"""Passes for one step."""
MOST_SIGN_CHANGES = 4
"""A component that is nearly Gaussian may switch its loss for ever; it then keeps the one that it has."""


class Slope(NamedTuple):
    loss: float
    gradient: Array
    noise: float = LOSS_NOISE

    def rise_to(self, there: "Slope", step: Array) -> float:
        """Where the losses are too close, or unknown, the trapezoid rule needs only the gradients."""
        rise = there.loss - self.loss
        if abs(rise) > max(self.noise, there.noise):
            return rise
        return np.vdot(self.gradient + there.gradient, step).real / 2


class Loss(ABC, Generic[State]):
    """Something to descend. A state holds the results of a pass, which only `move` makes."""

    longest_step: float
    sampling_error = np.nan
    """By how much other rows of the same kind would change the loss."""
    signs: Array
    """1 or -1 for each component: peaked and flat sources lie at opposite extremes of a contrast."""

    def signs_for(self, state: State) -> Array:
        """The signs that this state calls for."""
        return np.ones(1)

    def flip(self, chosen: Array) -> None:
        self.signs = np.where(chosen, -self.signs, self.signs)

    def arrive(self, state: State) -> None:
        """Called first, for each state that the descent reaches."""
        return

    @abstractmethod
    def propose(self, state: State, here: Slope) -> Step: ...

    @abstractmethod
    def slope(self, state: State) -> Slope: ...

    @abstractmethod
    def move(self, state: State, step: Array) -> State: ...


class Search(Protocol[State]):
    """Finds steps, and learns the loss's curvature from them."""

    @property
    def loss(self) -> Loss[State]: ...

    def advance(self, state: State, here: Slope) -> tuple[State, float]:
        """A better state, and by how much the loss has risen."""

    def forget(self, components: Array) -> None:
        """Their signs have changed, so what was learnt is of another loss."""


def descent(search: Search[State], state: State) -> Iterator[Step]:
    """Steps downhill from `state`, without end."""
    loss = search.loss
    loss.signs = loss.signs_for(state)
    n_changes = np.zeros(len(loss.signs), int)
    rise = np.nan
    while True:
        loss.arrive(state)
        here = loss.slope(state)
        yield loss.propose(state, here)._replace(gain=-rise / loss.sampling_error)
        state, rise = search.advance(state, here)
        flips = (loss.signs_for(state) != loss.signs) & (n_changes < MOST_SIGN_CHANGES)
        if flips.any():
            loss.flip(flips)
            search.forget(flips)
            n_changes += flips
