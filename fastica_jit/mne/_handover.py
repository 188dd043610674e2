"""Making a real `mne.preprocessing.ICA` of a result, through MNE's public names alone."""

import logging
from typing import Any

import mne
import numpy as np

from .._core.types import Array
from .._result import ICAResult
from ._prewhitening import Prewhitening

SPARE_SAMPLES = 32
STEEPEST = 1e6
"""The ratio of variances from which MNE warns."""


class StandIn:
    """MNE's own fit, with no steps, on a moment of noise in the recording's place.

    So it is MNE that picks the channels, refuses and warns, and sets up the ICA's private state.
    """

    def __init__(self, inst: Any, picks: Any, noise_cov: Any, allow_ref_meg: bool) -> None:
        self._inst, self._picks = inst, picks
        options = {"noise_cov": noise_cov, "allow_ref_meg": allow_ref_meg}
        self.ica = mne.preprocessing.ICA(2, method="infomax", max_iter=0, **options)

    def check(self, **for_raw_only: Any) -> None:
        """Afterwards `ica` has its `info`, and the whitener of any noise covariance."""
        ignored = {} if isinstance(self._inst, mne.io.BaseRaw) else for_raw_only
        warnings_at_most = max(logging.getLogger("mne").level, logging.WARNING)
        self.ica.fit(self._noise(), self._picks, **ignored, verbose=warnings_at_most)

    def with_components(self, count: int) -> Any:
        self.ica.n_components = count
        return self.ica.fit(self._noise(), self._picks, verbose="error")

    def _noise(self) -> Any:
        info = self._inst.info
        noise = np.random.default_rng(0).standard_normal(
            (info["nchan"], self.ica.n_components + SPARE_SAMPLES)
        )
        if isinstance(self._inst, mne.io.BaseRaw):
            return mne.io.RawArray(noise, info, verbose="error")
        baseline = None if self._inst.baseline is None else (None, None)
        return mne.EpochsArray(noise[None], info, baseline=baseline, proj=False, verbose="error")


def hand_over(ica: Any, result: ICAResult, prewhitening: Prewhitening, covariance: Array) -> None:
    """MNE's `apply` needs a complete orthonormal basis whose first k rows span the components.

    The result and the covariance are those of the channels themselves.
    """
    k, mixing = result.n_components, prewhitening.matrix @ result.mixing
    spread = prewhitening.matrix @ covariance @ prewhitening.matrix.T
    basis, _ = np.linalg.qr(mixing, mode="complete")
    blocks = []
    for part in basis[:, :k], basis[:, k:]:
        _, turn = np.linalg.eigh(part.T @ spread @ part)
        blocks.append(part @ turn[:, ::-1])
    ica.pre_whitener_ = prewhitening.stored
    ica.pca_mean_ = prewhitening.matrix @ result.mean
    ica.pca_components_ = np.hstack(blocks).T
    ica.pca_explained_variance_ = np.abs(np.vecdot(ica.pca_components_ @ spread, ica.pca_components_))
    ica.mixing_matrix_ = ica.pca_components_[:k] @ mixing
    ica.unmixing_matrix_ = np.linalg.inv(ica.mixing_matrix_)
    ica.n_iter_ = result.n_iter

    n_stable = np.count_nonzero(STEEPEST * ica.pca_explained_variance_[:k] > ica.pca_explained_variance_[0])
    if ica.n_components is not None and n_stable < k:
        mne.utils.warn(
            f"n_components={ica.n_components} may lead to an unstable mixing matrix: the variances that it "
            f"keeps differ by more than {STEEPEST:.0e}. Consider {n_stable} or fewer."
        )
