"""A ladder of growing subsamples, on which most of the iteration is done cheaply."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._passes import Moments, Request, Samples, ScoreSums, Sums
from .._types import Array

ROWS_PER_COMPONENT = 300
FEWEST_ROWS = 4096
GROWTH = 8


class Rewhitened(Samples):
    """A subsample made exactly white again, which makes its estimates about three times as accurate."""

    def __init__(self, samples: Samples, correction: Array) -> None:
        self.samples, self.correction = samples, correction
        self.n, self.width, self.reach = samples.n, samples.width, samples.reach

    def reduce(self, request: Request[Sums]) -> Sums:
        on_components: Any = request
        sums: Any = self.samples.reduce(replace(on_components, w=on_components.w @ self.correction))
        return sums._replace(gz=sums.gz @ self.correction) if isinstance(sums, ScoreSums) else sums  # type: ignore[return-value]

    def thin(self, stride: int) -> None:
        return None


def subsample(samples: Samples, stride: int) -> Samples | None:
    """None if it does not represent the whole, as when a source is silent in it."""
    thinned = samples.thin(stride)
    if thinned is None or thinned.n <= 2 * samples.width:
        return None
    values, vectors = np.linalg.eigh(thinned.reduce(Moments()).products / thinned.n)
    return (
        Rewhitened(thinned, (vectors / np.sqrt(values)) @ vectors.T) if values[0] > 0.1 * values[-1] else None
    )


def ladder(samples: Samples) -> list[Samples]:
    """Smallest first; empty if the data is too short to gain from any."""
    fewest = max(FEWEST_ROWS, ROWS_PER_COMPONENT * samples.width)
    stride = 1 << max(0, (samples.n // fewest).bit_length() - 1)
    strides = []
    while stride >= 4:
        strides.append(stride)
        stride = 4 if stride == 2 * GROWTH else stride // GROWTH
    return [rung for stride in strides if (rung := subsample(samples, stride))]
