"""The data as solvers see it."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._runtime.runtime import Runtime
from .component_requests import CoarseScore, Curvature, Histogram, Score, Slopes
from .contrast import Contrast
from .linalg import product
from .moment_requests import Moments
from .request import Request
from .types import Array


class Samples(ABC):
    """Whitened rows, ready for many passes. They keep their order and their numbers, unless resampled."""

    n: int
    width: int
    runtime: Runtime
    is_bound_by_products = False
    """Whether a pass over fewer components is that much quicker, and not held up by reading or waiting."""

    @property
    @abstractmethod
    def largest_square(self) -> float:
        """No row has a greater squared length. Freshly packed samples have one that long."""

    @abstractmethod
    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        """Make one pass."""

    @abstractmethod
    def thin(self, stride: int) -> Samples | None:
        """About one row in `stride`, in stretches that need no copy. None if that would save nothing."""

    @abstractmethod
    def scatter(self, stride: int) -> Samples | None:
        """The same, but row by row, so that it represents sorted and slow data too."""

    def resample(self, generator: np.random.Generator) -> Samples | None:
        """A bootstrap sample. None where the rows cannot be drawn at will."""
        return None

    # The solver asks only through those below, and `thin` and `scatter`. So compiled code can be a back end.

    @property
    def task_numbers(self) -> int:
        return self.runtime.task_numbers

    def beside(self, matrix: Array) -> Array:
        """Where arithmetic on it is quickest. The sums of a pass come back to the same place."""
        return matrix

    def recombined(self, basis: Array) -> Samples:
        return Recombined(self, basis)

    def score(self, w: Array, contrast: Contrast, is_coarse: bool) -> tuple[Array, Array, Array]:
        return self.reduce((CoarseScore if is_coarse else Score)(w, contrast))[1:]

    def curvature(self, w: Array, contrast: Contrast) -> tuple[Array, Array]:
        return self.reduce(Curvature(w, contrast))

    def slopes(self, w: Array, contrast: Contrast) -> Array:
        return self.reduce(Slopes(w, contrast))

    def histogram(self, w: Array, n_cells: int) -> Array:
        return self.reduce(Histogram(w, n_cells))

    def products(self) -> Array:
        """The sum of z z'."""
        return self.reduce(Moments()).products


class Recombined(Samples):
    """The rows basis @ z of some samples z, without a copy."""

    def __init__(self, samples: Samples, basis: Array) -> None:
        self.samples, self.basis = samples, basis
        self.n = samples.n
        self.width = len(basis)
        self.runtime = samples.runtime
        self.is_bound_by_products = samples.is_bound_by_products

    @property
    def largest_square(self) -> float:
        return self.samples.largest_square * float(np.linalg.norm(self.basis, 2)) ** 2

    def reduce[Sums](self, request: Request[Sums]) -> Sums:
        return request.in_basis(self.basis, self.samples.reduce)

    def beside(self, matrix: Array) -> Array:
        return self.samples.beside(matrix)

    def recombined(self, basis: Array) -> Samples:
        return Recombined(self.samples, product(basis, self.basis))

    def thin(self, stride: int) -> Samples | None:
        return self._recombine(self.samples.thin(stride))

    def scatter(self, stride: int) -> Samples | None:
        return self._recombine(self.samples.scatter(stride))

    def resample(self, generator: np.random.Generator) -> Samples | None:
        return self._recombine(self.samples.resample(generator))

    def _recombine(self, others: Samples | None) -> Samples | None:
        return None if others is None else Recombined(others, self.basis)
