"""The map between the user's columns and white ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import DTypeLike

from .._compiler.formulas import formula
from .._compiler.records import record
from .._core.linalg import polar, real_form, real_pairs, svd, unit_rows
from .._core.request import Projection
from .._core.types import Array, Components

BENIGN_FOR_SAMPLES = 50
"""Up to this amplification, whitening in float32 leaves errors far below those of any estimate."""
SHARE_ROUNDING = 1e-12
NEARLY_AS_GOOD = 1e-3
"""Of columns that are so nearly as good, the earlier is taken, so that rounding does not decide."""


@record
@dataclass(frozen=True, eq=False)
class Axes:
    """z = matrix @ (x - mean) is white, and x - mean = inverse @ z as far as the axes reach."""

    mean: Array
    matrix: Array
    inverse: Array
    variances: Array
    rank: int
    scale: Array
    """Divisors for the columns, under which each unit counts alike and the total variance is 1."""
    amplification: float
    """By how much `matrix` can magnify a relative error in the centred data."""

    @classmethod
    def of_white(cls, k: int, dtype: DTypeLike = np.float64) -> Self:
        """For k columns that are white already."""
        identity = np.eye(k, dtype=dtype)
        return cls(np.zeros(k, dtype), identity, identity.copy(), np.ones(k), k, np.full(k, k**0.5), 1.0)

    @property
    def is_live(self) -> Array:
        """Which columns vary."""
        return np.logical_or.reduce(self.inverse != 0, axis=1)

    @property
    def is_benign(self) -> bool:
        return self.amplification < BENIGN_FOR_SAMPLES

    def projection(self, precision: type = np.float64) -> Projection:
        return Projection(real_pairs(self.mean), real_form(self.matrix), precision, self.is_benign)

    def shares(self, mixing: Array) -> Array:
        """The share of the total variance that each unit-variance source accounts for."""
        return shares_of(mixing, self.scale)

    def whitened_with_rest(self, centred: Array) -> Array:
        """White rows, followed by what the axes miss of them, as if that varied like the weakest axis."""
        white = centred @ self.matrix.T
        missed = (centred - white @ self.inverse.T) / self.scale
        return np.hstack([white, missed / self.shares(self.inverse).min() ** 0.5])

    def random_start(self, generator: np.random.Generator, count: int | None = None) -> Array:
        """A random rotation of white space, or so many of its rows."""
        shape = count or len(self.matrix), np.count_nonzero(self.is_live)
        numbers: Array = generator.standard_normal(shape)
        if np.iscomplexobj(self.inverse):
            numbers = numbers + 1j * generator.standard_normal(shape)
        return self.start_from(numbers)

    def start_from(self, numbers: Array) -> Array:
        """The rotation that some Gaussian numbers give. Rescaling a column does not change its sources."""
        return polar(_on_standardised(numbers, self.inverse))

    def spanning_columns(self) -> Array:
        """As many columns as there are axes, each as unlike those before as any. Units do not matter."""
        from scipy.linalg import qr  # slow to import

        live = np.flatnonzero(self.is_live)
        preference = 1 - NEARLY_AS_GOOD * live / len(self.mean)
        _, pivots = qr(unit_rows(self.inverse[live]).T * preference, mode="r", pivoting=True)
        return np.sort(live[pivots[: len(self.matrix)]])

    def sphering_start(self) -> Array:
        """The rotation whose components are most like the standardised columns themselves."""
        return polar(unit_rows(self.inverse[self.spanning_columns()]))

    def first(self, n_components: Components) -> Self:
        """The leading axes, by count or by share of the variance; all of them if there are fewer."""
        if n_components is None:
            return self
        count = count_of(n_components, self.shares(self.inverse))
        return replace(
            self,
            matrix=self.matrix[:count],
            inverse=self.inverse[:, :count],
            variances=self.variances[:count],
        )

    def reduced(self, n_components: Components) -> Self:
        """`first`, for axes that may have been turned away from the principal ones."""
        if n_components is None or n_components == len(self.matrix):
            return self
        rotation = svd(self.inverse / self.scale[:, None])[2]
        rotation = rotation[: len(self.variances)]
        principal = replace(self, matrix=rotation @ self.matrix, inverse=self.inverse @ rotation.conj().T)
        return principal.first(n_components)

    def regularized(self, amount: float) -> Self:
        shrink = np.hypot(1, np.sqrt(amount) / np.sqrt(self.variances))
        return replace(self, matrix=self.matrix / shrink[:, None], inverse=self.inverse * shrink)

    def zero_phase(self) -> Self:
        """Turned back from the principal axes to the columns' own (ZCA)."""
        back = polar(unit_rows(self.inverse.T)).T
        return replace(self, matrix=back @ self.matrix, inverse=self.inverse @ back.conj().T)


@formula
def _on_standardised(numbers: Array, inverse: Array) -> Array:
    standardised = unit_rows(inverse[inverse.any(axis=1)])
    n_live, k = standardised.shape[0], np.minimum(standardised.shape[1], numbers.shape[0])
    return numbers.reshape(numbers.size)[: k * n_live].reshape(k, n_live) @ standardised


def shares_of(mixing: Array, scale: Array) -> Array:
    return (np.abs(mixing / scale[:, None]) ** 2).sum(axis=0)


def count_of(n_components: Components, shares: Array) -> int:
    """How many axes that is, if they hold these falling `shares` of the variance."""
    if isinstance(n_components, float):
        return int(np.searchsorted(np.cumsum(shares), n_components - SHARE_ROUNDING)) + 1
    return n_components or len(shares)
