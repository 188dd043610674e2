"""Fit MNE-Python's ICA with this package's whitening and solvers."""

import inspect
import logging
from typing import Any, Self

import mne
import numpy as np

from .._api.steps import covariance, whitening
from .._core import checks
from .._core.types import Components, Data, Seed
from .._runtime.blas import serial_blas
from .._runtime.budget import Budget, Memory
from ._handover import StandIn, hand_over
from ._prewhitening import Prewhitening
from ._rows import EpochsRows, RawRows, loaded_if_small
from ._settings import Settings, recorded_options

__all__ = ["fit_ica"]

_logger = logging.getLogger("mne")


def fit_ica(
    inst: Any,
    n_components: Components = None,
    *,
    method: str = "fastica",
    fit_params: dict[str, Any] | None = None,
    max_iter: int | str = "auto",
    random_state: Seed = None,
    noise_cov: Any = None,
    allow_ref_meg: bool = False,
    picks: Any = None,
    start: float | None = None,
    stop: float | None = None,
    decim: int | None = None,
    reject: dict[str, Any] | None = None,
    flat: dict[str, Any] | None = None,
    tstep: float = 2.0,
    reject_by_annotation: bool = True,
    verbose: Any = None,
    **options: Any,
) -> Any:
    """What ``mne.preprocessing.ICA(n_components, ...).fit(inst, ...)`` gives, faster and fully converged.

    Parameters
    ----------
    inst : mne.io.Raw or mne.Epochs
        High-passed at about 1 Hz. It need not be preloaded, and is not changed.
    n_components : int, float or None
        A count, a share of the variance, or None for the rank.
    method : {"fastica", "infomax", "amica", "jade", "sobi", "picard", "jamica"}
        Infomax is the extended one, unless `fit_params` says otherwise. "jamica" is AMICA, and "picard"
        is FastICA, or with ``ortho=False`` Infomax. SOBI's lags span a tenth of a second.
    fit_params : dict, optional
        Options of the method's function. FastICA also takes scikit-learn's `fun_args` and "parallel".
    max_iter : int or "auto"
        "auto" is 1000.
    random_state : int, Generator or RandomState, optional
        Another name for `rng`. Without either, the same call gives the same answer.
    noise_cov, allow_ref_meg
        As for MNE's `ICA`.
    picks, start, stop, decim, reject, flat, tstep, reject_by_annotation, verbose
        As for its `fit`.
    **options
        More options of the method's function, such as `memory`, `workers` and `screen`.

    Returns
    -------
    mne.preprocessing.ICA
        Its `result_` is this package's own result, for the channels `ch_names` in their own units.
        That numbers its rows like the samples of the Raw, or of the epochs laid end to end.
        Its `fit` calls this function again.

    Examples
    --------
    >>> import mne, numpy as np
    >>> data = np.random.default_rng(0).laplace(size=(4, 5000)) * 1e-5
    >>> raw = mne.io.RawArray(data, mne.create_info(4, 100.0, "eeg"), verbose=False)
    >>> ica = fit_ica(raw.filter(1, None, verbose=False), method="infomax", verbose=False)
    >>> ica.n_components_, ica.result_.converged
    (4, True)
    """
    if not isinstance(inst, mne.io.BaseRaw | mne.BaseEpochs):
        raise TypeError(f"fit_ica takes a Raw or Epochs, not {type(inst).__name__}. For arrays, use fastica.")
    decim = 1 if decim is None else checks.count("decim", decim)
    settings = Settings.of(method, fit_params, max_iter, random_state, options)
    budget = Budget(settings.memory)
    with mne.use_log_level(_logger.level if verbose is None else verbose), serial_blas():
        stand_in = StandIn(inst, picks, noise_cov, allow_ref_meg)
        stand_in.check(start=start, stop=stop, reject=reject, flat=flat)
        info = stand_in.ica.info
        n_components = checks.components(n_components, info["nchan"])
        _logger.info("Fitting ICA by %s to %i channels", method, info["nchan"])

        rows: RawRows | EpochsRows
        if isinstance(inst, mne.io.BaseRaw):
            rows = RawRows(inst, info, start, stop, decim, reject_by_annotation)
            rows.drop_segments(reject, flat, tstep, budget)
        else:
            rows = EpochsRows(inst, info, decim)
        settings = settings.for_rows(info["sfreq"] / decim, rows.n_rows)
        data = loaded_if_small(rows, budget)
        _, spread = covariance(data, workers=settings.workers, memory=budget.left)
        prewhitening = Prewhitening.of(stand_in.ica, spread)
        data = prewhitening.applied_to(data)

        wanted = _maxfilter_rank(info, data, budget.left) if n_components is None else n_components
        result = settings.fit(data, wanted, prewhitening, budget.left)
        if result.n_components < 2:
            raise ValueError("MNE's ICA needs at least 2 components, but this fit has 1.")
        _logger.info("%r", result)

        ica = _ICA.like(stand_in.with_components(result.n_components))
        ica._resources = {"workers": settings.workers, "memory": settings.memory}
        ica.n_components = n_components
        settings.record(ica)
        rows.record(ica)
        ica.result_ = rows.renumbered(prewhitening.undone(result))
        hand_over(ica, ica.result_, prewhitening, spread)
    return ica


class _ICA(mne.preprocessing.ICA):
    """MNE's class, but `fit` is `fit_ica` again, since MNE's own solvers do not know its settings."""

    _resources: dict[str, Any]

    @classmethod
    def like(cls, ica: Any) -> Self:
        made = object.__new__(cls)
        made.__dict__ = vars(ica)
        return made

    def fit(self, inst: Any, picks: Any = None, *more: Any, **named: Any) -> Self:
        """Fit anew, with the settings that this object holds now. The arguments are those of MNE's `fit`."""
        selection = inspect.signature(super().fit).bind(inst, picks, *more, **named).arguments
        fitted = fit_ica(
            n_components=self.n_components,
            method=self.method,
            fit_params=recorded_options(self) | self._resources,
            random_state=self.random_state,
            noise_cov=self.noise_cov,
            allow_ref_meg=self.allow_ref_meg,
            **selection,
        )
        self.__dict__ = vars(fitted)
        return self


def _maxfilter_rank(info: Any, data: Data, memory: Memory) -> int | None:
    """Filtering after MaxFilter can lift rounding noise to where the data alone no longer shows the rank."""
    if not any(step.get("max_info") for step in info["proc_history"]):
        return None
    identity = mne.Covariance(np.eye(len(info["ch_names"])), info["ch_names"], [], [], 1)
    recorded = sum(mne.compute_rank(identity, rank="info", info=info, proj=False, verbose=False).values())
    return min(recorded, whitening(data, memory=memory).rank)
