"""The data as solvers see it."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from .._runtime.runtime import Runtime
from .request import Request, Sums
from .types import Array


class Samples(ABC):
    """Whitened rows, ready for many passes. They keep their order and their numbers, unless resampled."""

    n: int
    width: int
    runtime: Runtime

    @property
    @abstractmethod
    def reach(self) -> float:
        """No row has a greater squared length. Freshly packed samples have one that long."""

    @abstractmethod
    def reduce(self, request: Request[Sums]) -> Sums:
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


class Recombined(Samples):
    """The rows basis @ z of some samples z, without a copy."""

    def __init__(self, samples: Samples, basis: Array) -> None:
        self.samples, self.basis = samples, basis
        self.n = samples.n
        self.width = len(basis)
        self.runtime = samples.runtime

    @property
    def reach(self) -> float:
        return self.samples.reach * float(np.linalg.norm(self.basis, 2)) ** 2

    def reduce(self, request: Request[Sums]) -> Sums:
        return request.in_basis(self.basis, self.samples.reduce)

    def thin(self, stride: int) -> Samples | None:
        return self._recombine(self.samples.thin(stride))

    def scatter(self, stride: int) -> Samples | None:
        return self._recombine(self.samples.scatter(stride))

    def resample(self, generator: np.random.Generator) -> Samples | None:
        return self._recombine(self.samples.resample(generator))

    def _recombine(self, others: Samples | None) -> Samples | None:
        return None if others is None else Recombined(others, self.basis)
