"""Fit MNE-Python's ICA with this package's whitening and solver."""

import copy
import tempfile
from pathlib import Path
from typing import Any

import mne
import numpy as np

from ._api.fastica import fastica
from ._api.steps import covariance, whitening
from ._core.types import Array, Components
from ._result import ICAResult
from ._runtime.blas import serial_blas
from ._runtime.budget import Budget, Memory

__all__ = ["fit_ica"]

BYTES_PER_VALUE = 24
"""Three copies in float64, while the data is read, projected and scaled."""


def fit_ica(
    inst: Any,
    n_components: Components = None,
    *,
    picks: Any = None,
    decim: int = 1,
    reject_by_annotation: bool = True,
    **options: Any,
) -> Any:
    """What ``mne.preprocessing.ICA(n_components).fit(inst)`` gives, faster and fully converged.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        High-passed at about 1 Hz. Its active projections are honoured. It is not changed.
    n_components : int, float or None
        A count, a share of the variance, or None for the rank.
    picks : str, list or None
        As everywhere in MNE. By default, the data channels that are not marked bad.
    decim : int
        Use every `decim`-th sample.
    reject_by_annotation : bool
        Leave out the spans of a Raw that are annotated BAD.
    **options
        Passed to `fastica_jit.fastica`.

    Returns
    -------
    mne.preprocessing.ICA

    Examples
    --------
    >>> import mne, numpy as np
    >>> data = np.random.default_rng(0).laplace(size=(4, 5000)) * 1e-5
    >>> raw = mne.io.RawArray(data, mne.create_info(4, 100.0, "eeg"), verbose=False)
    >>> fit_ica(raw).n_components_
    4
    """
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"fit_ica takes a Raw or Epochs, not {type(inst).__name__}. For arrays, use fastica.")
    if not (isinstance(decim, int | np.integer) and decim >= 1):
        raise ValueError(f"decim must be a whole number of at least 1, not {decim!r}.")
    with mne.use_log_level("WARNING"), serial_blas():
        info = _picked_info(inst.info, picks)
        options["memory"] = _left_beside_the_data(inst, info, options.get("memory"))
        data = _samples(inst, info["ch_names"], decim, reject_by_annotation)
        if any(projection["active"] for projection in info["projs"]):
            data = _projector(info) @ data
        _, spread = covariance(data.T, workers=options.get("workers"), memory=options["memory"])
        scale = _scale_by_type(info, spread.diagonal())
        data = data / scale

        wanted = _maxfilter_rank(info, data, options["memory"]) if n_components is None else n_components
        result = fastica(data.T, wanted, **options)
        if result.n_components < 2:
            raise ValueError("MNE's ICA needs at least 2 components, but this fit has 1.")
        ica = mne.preprocessing.ICA(allow_ref_meg="ref_meg" in info.get_channel_types())
        ica.n_components = None if n_components is None else result.n_components
        ica.info = info
        ica.ch_names = info["ch_names"]
        ica.pre_whitener_ = scale
        ica.n_samples_ = data.shape[1]
        ica.current_fit = "raw" if isinstance(inst, mne.io.BaseRaw) else "epochs"
        ica.reject_ = copy.deepcopy(getattr(inst, "reject", None))
        _set_decomposition(ica, result, spread / scale / scale.T)
        # Reading it back is the public way to have MNE fill in its private state.
        with tempfile.TemporaryDirectory() as folder:
            ica.save(Path(folder) / "fit-ica.fif")
            ica = mne.preprocessing.read_ica(Path(folder) / "fit-ica.fif")
    ica.info = info  # the file keeps it in single precision only
    return ica


def _picked_info(info: Any, picks: Any) -> Any:
    """`pick` on a one-sample stand-in, so that the recording is not copied."""
    stand_in = mne.EvokedArray(np.zeros((len(info["ch_names"]), 1)), info)
    stand_in.pick("data" if picks is None else picks, exclude="bads")
    if picks is None:
        kinds = stand_in.get_channel_types()
        stand_in.pick([name for name, kind in zip(stand_in.ch_names, kinds) if kind != "ref_meg"])
    return stand_in.info


def _left_beside_the_data(inst: Any, info: Any, memory: Memory) -> Memory:
    """The recording is loaded whole, which is refused here if there is no room for it."""
    is_raw = isinstance(inst, mne.io.BaseRaw)
    n_samples = len(inst.times) * (1 if is_raw else len(inst.events))
    n_channels = len((info if is_raw or inst.preload else inst.info)["ch_names"])
    budget = Budget(memory)
    budget.reserve(BYTES_PER_VALUE * n_samples * n_channels, "Loading the recording")
    return budget.left


def _samples(inst: Any, names: list[str], decim: int, reject_by_annotation: bool) -> Array:
    """Channels first."""
    if isinstance(inst, mne.io.BaseRaw):
        return inst.get_data(names, reject_by_annotation="omit" if reject_by_annotation else None)[:, ::decim]
    epochs = (inst if inst.preload else inst.copy()).get_data(names)  # loading drops bad epochs
    return epochs[:, :, ::decim].transpose(1, 0, 2).reshape(len(names), -1)


def _projector(info: Any) -> Array:
    """What the ICA will apply: the active projections, restricted to the fitted channels."""
    bare = mne.create_info(info["ch_names"], info["sfreq"], info.get_channel_types())
    identity = mne.EvokedArray(np.eye(len(info["ch_names"])), bare)
    return identity.add_proj([each for each in info["projs"] if each["active"]]).apply_proj().data


def _scale_by_type(info: Any, variances: Array) -> Array:
    kinds = np.array(info.get_channel_types())
    return np.array([[np.sqrt(variances[kinds == kind].mean()) or 1.0] for kind in kinds])


def _maxfilter_rank(info: Any, data: Array, memory: Memory) -> int | None:
    """Filtering after MaxFilter can lift rounding noise to where the data alone no longer shows the rank."""
    if not any(step.get("max_info") for step in info["proc_history"]):
        return None
    stand_in = mne.Covariance(np.eye(len(info["ch_names"])), info["ch_names"], [], [], 1)
    recorded = sum(mne.compute_rank(stand_in, rank="info", info=info, proj=False).values())
    return min(recorded, whitening(data.T, memory=memory).rank)


def _set_decomposition(ica: Any, result: ICAResult, spread: Array) -> None:
    """MNE's `apply` needs a complete orthonormal basis whose first k rows span the components."""
    k = result.n_components
    basis, _ = np.linalg.qr(result.mixing, mode="complete")
    blocks = []
    for part in basis[:, :k], basis[:, k:]:
        _, turn = np.linalg.eigh(part.T @ spread @ part)
        blocks.append(part @ turn[:, ::-1])
    ica.pca_mean_ = result.mean
    ica.pca_components_ = np.hstack(blocks).T
    ica.pca_explained_variance_ = np.abs(np.vecdot(ica.pca_components_ @ spread, ica.pca_components_))
    ica.mixing_matrix_ = ica.pca_components_[:k] @ result.mixing
    ica.unmixing_matrix_ = np.linalg.inv(ica.mixing_matrix_)
    ica.n_components_ = k
    ica.n_iter_ = result.n_iter
