"""Third and fourth cumulants of white data, from one pass."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._core.moment_requests import Fourth
from ..._core.recording import Recording
from ..._core.samples import Samples
from ..._core.types import Array, Components
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import prepare

BYTES_PER_FOURTH_POWER = 20
"""The fourth moments of k components are k^4 / 4 numbers, and a pass holds several copies of them."""


def prepare_for_cumulants(
    recording: Recording, n_components: Components, screen: bool, method: str
) -> Prepared:
    """`prepare`, with room for the cumulants. A count is refused before any reading."""

    def reserve(k: int) -> None:
        purpose = f"{method} with {k:,} components (ask for fewer n_components, or use fastica)"
        recording.runtime.budget.reserve(BYTES_PER_FOURTH_POWER * k**4, purpose)

    if isinstance(n_components, int | np.integer):
        reserve(min(int(n_components), recording.width))
    prepared = prepare(recording, n_components, screen)
    reserve(len(prepared.axes.matrix))
    return prepared.within_budget()


@dataclass(frozen=True)
class Cumulants:
    """Indexed by pairs (i, j <= i), scaled to be an orthonormal basis of the symmetric matrices."""

    n: int
    third: Array
    """(pairs, k)"""
    fourth: Array
    """(pairs, pairs)"""

    @classmethod
    def of(cls, samples: Samples) -> Self:
        i, j = np.tril_indices(samples.width)
        weight = np.where(i == j, 1, 2**0.5)
        size = len(i)
        moments = samples.reduce(Fourth(samples.width))[:size] * (weight[:, None] / samples.n)
        fourth = moments[:, :size] * weight - np.outer(i == j, i == j) - 2 * np.eye(size)
        return cls(samples.n, moments[:, size:], fourth)

    def along(self, w: Array) -> tuple[Array, Array]:
        """The skewness and excess kurtosis of each y_i."""
        i, j = np.tril_indices(w.shape[1])
        squares = w[:, i] * w[:, j] * np.where(i == j, 1, 2**0.5)
        return np.vecdot(squares @ self.third, w), np.vecdot(squares @ self.fourth, squares)

    def significance(self, w: Array, with_skewness: bool) -> Array:
        """How far each y_i is from Gaussian, in standard errors."""
        skewness, kurtosis = self.along(w)
        # By chance, kurtosis strays far up but little down. The fourth moment's reciprocal is about normal.
        evened = 3 * kurtosis / (3 + kurtosis)
        return np.sqrt(self.n * (with_skewness * skewness**2 / 6 + evened**2 / 24))

    def matrices(self) -> Array:
        """(k, k, pairs): the matrices that a separating rotation makes diagonal."""
        k = self.third.shape[1]
        i, j = np.tril_indices(k)
        matrices = np.empty((k, k, len(self.fourth)))
        matrices[i, j] = matrices[j, i] = self.fourth / np.where(i == j, 1, 2**0.5)[:, None]
        return matrices
