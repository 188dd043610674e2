"""Independent vector analysis by auxiliary functions (Ono, 2011). No step can raise the loss.

The loss is the sources' mean energy under a model, less log det(w w*) of each set. At the present powers
the model gives each sample a weight, under which a quadratic touches the energy from above. With fewer rows
than channels, the rest counts as stationary Gaussian noise (Scheibler and Ono, 2019).
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from .._core.types import Array
from .._kernels.sets.numbers import Numbers
from .._solvers.driver import Step
from ._stack import Powers, Stack


class Density(NamedTuple):
    """As functions of a source's power."""

    energy: Callable[[Array], Array]
    slope: Callable[[Array], Array]


LAPLACE = Density(lambda power: 2 * np.sqrt(power), lambda power: 1 / np.sqrt(power))
GAUSS = Density(np.log, np.reciprocal)
"""With a variance that is fitted to each sample."""
DENSITIES = {"laplace": LAPLACE, "gauss": GAUSS}


class SourceModel(Protocol):
    groups: Array
    """For each block of the stack."""

    def weigh(self, powers: Powers) -> Array:
        """The weights, divided by the number of samples. They may overwrite the powers."""


class SharedLoudness:
    """A source is loud in all the sets of a band at once. `edges` are the first blocks of the later bands."""

    def __init__(
        self, stack: Stack, density: Density, edges: Sequence[int] = (), is_led: bool = False
    ) -> None:
        """If it `is_led`, all bands go by the first, and only that one's loss is sure to fall."""
        self._stack, self._density, self._is_led = stack, density, is_led
        first_blocks = np.unique([0, *(edge for edge in edges if edge < stack.n_blocks)])
        self.groups = first_blocks.searchsorted(np.arange(stack.n_blocks), side="right") - 1
        self._first_sets = first_blocks * stack.width
        self._sizes = np.diff(self._first_sets, append=stack.n_sets).astype(np.float32)

    def weigh(self, powers: Powers) -> Array:
        stack, by_lane = self._stack, powers.of_samples
        n_bands, length, k, _ = by_lane.shape
        by_set = by_lane.reshape(-1, stack.width)
        sums = (by_set @ np.ones(stack.width, np.float32)).reshape(n_bands, length, k, stack.fold)
        floors = np.add.reduceat(powers.of_floor[:, : stack.n_sets], self._first_sets, axis=1)
        means = (sums + floors.T[:, None, :, None]) / self._sizes[:, None, None, None]
        if self._is_led:
            means[1:] = means[0]
        slopes = self._density.slope(means) / stack.n_samples
        n_in_last_vector = stack.n_samples - (length - 1) * stack.fold
        slopes[:, -1, :, n_in_last_vector:] = 0
        by_set[:] = slopes.reshape(-1, 1)
        return by_lane


def auxiliary_steps(stack: Stack, model: SourceModel, w: Numbers, is_watched: bool = False) -> Iterator[Step]:
    """Each improves w in place, and shows it only if it `is_watched`. A turn is a mean over the sets."""
    powers = stack.powers(w, model.groups)
    while True:
        turns, powers = stack.improve(w, model.weigh(powers), model.groups)
        yield Step(stack.gather(w) if is_watched else w.values, turns.mean(axis=1))
