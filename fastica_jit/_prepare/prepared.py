"""The value that the preparing phase hands to a solver."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._core.recording import NO_ROWS, Recording
from .._core.samples import Samples
from .._core.types import Array
from .._runtime.budget import KEEPING
from .axes import Axes

OPENING_ROWS = 256
NUMBERS_AT_ONCE = 2**16
"""Rows are looked at in pieces of this size, though each may cost a read of its own."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """Data that is ready to be separated."""

    recording: Recording
    """Without the outliers, and with the recordings of a list moved to one mean."""
    axes: Axes
    precision: type
    outliers: Array = field(default_factory=NO_ROWS.copy)
    n: int = 0
    """The rows that count, if the data has been screened."""

    @cached_property
    def samples(self) -> Samples:
        """Packed on first use. The memory budget has room for those of only one `Prepared` at a time."""
        return self.pack()

    def without_samples(self) -> Self:
        return replace(self)

    def drop_samples(self) -> None:
        vars(self).pop("samples", None)

    def within_budget(self) -> Self:
        """After a reservation, samples that were kept may have to be streamed instead."""
        n_bytes = self.recording.n_rows * self.axes.matrix.shape[0] * np.dtype(self.precision).itemsize
        return self if self.recording.runtime.budget.fits(n_bytes, KEEPING) else self.without_samples()

    def pack(self) -> Samples:
        return self.recording.pack(self.axes.projection(self.precision))

    @property
    def n_rows(self) -> int:
        """Masked and omitted ones included."""
        return self.recording.n_rows

    @cached_property
    def opening(self) -> Array:
        """The first few white rows, as columns: a glance that tells whether a closer look is needed."""
        return np.ascontiguousarray(self.white(np.arange(min(OPENING_ROWS, self.recording.n_rows))).T)

    def white(self, index: Array) -> Array:
        """The white rows at the sorted `index`, less any that are masked or left out."""
        return np.concatenate([centred @ self.axes.matrix.T for centred in self.centred(index)])

    def components(self, index: Array, w: Array) -> Array:
        """w times those, with a row for each component."""
        unmixing = w @ self.axes.matrix
        return np.hstack([unmixing @ centred.T for centred in self.centred(index)])

    def centred(self, index: Array) -> Iterator[Array]:
        """The same rows before whitening, a few at a time."""
        numbers = min(NUMBERS_AT_ONCE, self.recording.runtime.task_numbers)
        step = max(1, numbers // self.recording.width)
        for start in range(0, len(index), step):
            rows = np.ascontiguousarray(self.recording.take(index[start : start + step]), np.float64)
            yield rows.view(self.axes.mean.dtype) - self.axes.mean
