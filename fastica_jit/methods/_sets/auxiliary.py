"""Independent vector analysis by auxiliary functions (Ono, 2011). No step can raise the loss.

The loss is the sources' mean energy under a model, less log det(w w*) of each set. At the present powers
the model gives each sample a weight, under which a quadratic touches the energy from above. With fewer rows
than channels, the rest counts as stationary Gaussian noise (Scheibler and Ono, 2019).
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ..._core.types import Array
from ..._kernels.sets import passes
from ..._kernels.sets.numbers import Numbers
from ..._solvers.driver import Step
from .stack import Powers, Stack

PLAIN_STEPS, RELAXATION = 2, 1.6
"""The quadratic lies well above the energy, so after the first, long steps each goes beyond its minimum."""


class Density(NamedTuple):
    energy: Callable[[Array], Array]
    """Of a source's power p."""
    is_rooted: bool
    """Whether its slope is 1 / sqrt(p), and not 1 / p."""


LAPLACE = Density(lambda power: 2 * np.sqrt(power), is_rooted=True)
GAUSS = Density(np.log, is_rooted=False)
"""With a variance that is fitted to each sample."""
DENSITIES = {"laplace": LAPLACE, "gauss": GAUSS}


class SourceModel(Protocol):
    groups: Array
    """For each block of the stack."""

    def weigh(self, powers: Powers) -> Array:
        """The weights, divided by the number of samples. They may overwrite the powers."""


class SharedLoudness:
    """A source is loud in all the sets of a band at once. `edges` are the first blocks of the later bands."""

    def __init__(self, stack: Stack, density: Density, edges: Sequence[int] = ()) -> None:
        self._stack, self._is_rooted = stack, density.is_rooted
        first_blocks = np.unique([0, *(edge for edge in edges if edge < stack.n_blocks)])
        self.groups = first_blocks.searchsorted(np.arange(stack.n_blocks), side="right") - 1
        self._first_sets = first_blocks * stack.width
        sizes = np.diff(self._first_sets, append=stack.n_sets)
        self._scales = ((np.sqrt(sizes) if density.is_rooted else sizes) / stack.n_samples).tolist()

    def weigh(self, powers: Powers) -> Array:
        stack, weights = self._stack, powers.of_samples
        floors = np.add.reduceat(powers.of_floor[:, : stack.n_sets].T, self._first_sets)
        for band, floor, scale in zip(weights, floors, self._scales):
            passes.weigh(band, floor.copy(), stack.width, self._is_rooted, scale)
        n_in_last_vector = stack.n_samples - (stack.length - 1) * stack.fold
        weights[:, -1, :, n_in_last_vector * stack.width :] = 0
        return weights


def auxiliary_steps(stack: Stack, model: SourceModel, w: Numbers, is_watched: bool = False) -> Iterator[Step]:
    """Each improves w in place, and shows it only if it `is_watched`. A turn is a mean over the sets."""
    powers = stack.powers(w, model.groups)
    for number in itertools.count():
        relaxation = 1.0 if number < PLAIN_STEPS else RELAXATION
        turns, powers = stack.improve(w, model.weigh(powers), model.groups, relaxation)
        yield Step(stack.gather(w) if is_watched else w.values, turns.mean(axis=1))
