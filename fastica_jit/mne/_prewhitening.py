"""What MNE does to the channels before its PCA: the active projections, then scales or a noise whitener."""

from dataclasses import dataclass, replace
from typing import Any, Self

import mne
import numpy as np

from .._core.types import Array
from .._result import ICAResult
from ._rows import Rows

ROWS_AT_ONCE = 2048
LEAST_SINGULAR_VALUE = 1e-14
"""As a share of the largest. MNE inverts a noise whitener with this cut."""


@dataclass(frozen=True)
class Prewhitening:
    stored: Array
    """MNE's `pre_whitener_`: a column of divisors, or a noise whitener."""
    matrix: Array
    inverse: Array
    """From the channels, and back to them as far as the projections allow."""

    @classmethod
    def of(cls, ica: Any, covariance: Array) -> Self:
        """For an ICA that has been fitted to other data on the same channels."""
        if ica.noise_cov is not None:
            whitener = ica.pre_whitener_  # which holds the projections
            return cls(whitener, whitener, np.linalg.pinv(whitener, LEAST_SINGULAR_VALUE))
        projector = _projector(ica.info)
        variances = np.vecdot(projector @ covariance, projector)
        kinds = np.array(ica.info.get_channel_types())
        scale = np.array([[np.sqrt(abs(variances[kinds == kind].mean())) or 1.0] for kind in kinds])
        return cls(scale, projector / scale, np.diag(scale[:, 0]))

    def applied_to(self, data: Array | Rows) -> Any:
        """An array is our own, and is overwritten."""
        if isinstance(data, Rows):
            return _Prewhitened(data, self)
        for first in range(0, len(data), ROWS_AT_ONCE):
            rows = data[first : first + ROWS_AT_ONCE]
            rows[:] = self.of_rows(rows)
        return data

    def of_rows(self, rows: Array) -> Array:
        factors = self.matrix.diagonal()
        is_diagonal = np.count_nonzero(self.matrix) == np.count_nonzero(factors)
        return rows * factors if is_diagonal else (self.matrix @ rows.T).T

    def done(self, result: ICAResult) -> ICAResult:
        """A fit of the channels, for the prewhitened ones."""
        return _for_other_columns(result, self.matrix, self.inverse)

    def undone(self, result: ICAResult) -> ICAResult:
        return _for_other_columns(result, self.inverse, self.matrix)


def _for_other_columns(result: ICAResult, there: Array, back: Array) -> ICAResult:
    axes, mean = result.whitening, there @ result.mean
    growth = np.linalg.norm(there, axis=1)
    scale = axes.scale * np.where(growth > 0, growth, 1)
    whitening = replace(axes, mean=mean, matrix=axes.matrix @ back, inverse=there @ axes.inverse, scale=scale)
    unmixing, mixing = result.unmixing @ back, there @ result.mixing
    return replace(result, unmixing=unmixing, mixing=mixing, mean=mean.copy(), whitening=whitening)


@dataclass(frozen=True)
class _Prewhitened:
    rows: Rows
    prewhitening: Prewhitening

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows.shape

    def __getitem__(self, rows: slice) -> Array:
        return self.prewhitening.of_rows(self.rows[rows])


def _projector(info: Any) -> Array:
    """The active projections, restricted to the fitted channels."""
    identity = np.eye(info["nchan"])
    active = [each for each in info["projs"] if each["active"]]
    if not active:
        return identity
    bare = mne.create_info(info["ch_names"], info["sfreq"], info.get_channel_types())
    channels = mne.EvokedArray(identity, bare, verbose=False)
    return channels.add_proj(active, verbose=False).apply_proj(verbose=False).data
