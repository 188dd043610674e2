"""A ladder of growing subsamples, on which most of the iteration is done cheaply."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._passes import Moments, MomentSums, Samples, ScoreSums
from .._types import Array

ROWS_PER_COMPONENT = 200
FEWEST_ROWS = 4096
GROWTH = 8


class Recombined(Samples):
    """The rows basis @ z of some samples z, at no cost: the basis is folded into each request."""

    def __init__(self, samples: Samples, basis: Array) -> None:
        self.samples, self.basis = samples, basis
        self.n, self.width, self.reach = samples.n, len(basis), samples.reach

    def reduce(self, request: Any) -> Any:
        if isinstance(request, Moments):
            sums = self.samples.reduce(request)
            total, products = self.basis @ sums.total, self.basis @ sums.products @ self.basis.T
            return MomentSums(sums.n, total, products, np.abs(self.basis) @ sums.peak)  # a bound on the peak
        answer = self.samples.reduce(replace(request, w=request.w @ self.basis))
        return answer._replace(gz=answer.gz @ self.basis.T) if isinstance(answer, ScoreSums) else answer

    def thin(self, stride: int) -> Samples | None:
        thinned = self.samples.thin(stride)
        return thinned and Recombined(thinned, self.basis)

    def scatter(self, stride: int) -> Samples | None:
        scattered = self.samples.scatter(stride)
        return scattered and Recombined(scattered, self.basis)


def rewhitened(samples: Samples, least_ratio: float) -> Recombined | None:
    """Made exactly white again, which makes estimates on a subsample about three times as accurate.

    None if its variances differ by more than `least_ratio`.
    """
    values, vectors = np.linalg.eigh(samples.reduce(Moments()).products / samples.n)
    if not values[0] > least_ratio * values[-1]:
        return None
    return Recombined(samples, (vectors / np.sqrt(values)) @ vectors.T)


def _representative(subsample: Samples | None) -> Samples | None:
    """Rewhitened; or None if it does not represent the whole, as when a source is silent in it."""
    return rewhitened(subsample, 0.1) if subsample and subsample.n > 2 * subsample.width else None


def about(samples: Samples, n_rows: int) -> Samples:
    """A scattered subsample of n_rows or a few more, if there is a good one; otherwise all rows."""
    stride = samples.n // n_rows
    while stride > 1:
        if found := _representative(samples.scatter(stride)):
            return found
        stride //= GROWTH
    return samples


def ladder(samples: Samples) -> list[Samples]:
    """Smallest first; empty if the data is too short to gain from any."""
    largest = samples.n // max(FEWEST_ROWS, ROWS_PER_COMPONENT * samples.width)
    stride = 1 << max(0, largest.bit_length() - 1)
    strides = []
    while stride >= 4:
        strides.append(stride)
        stride = 4 if stride == 2 * GROWTH else stride // GROWTH
    return [rung for stride in strides if (rung := _representative(samples.thin(stride)))]
