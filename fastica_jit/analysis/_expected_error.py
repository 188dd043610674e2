"""Asymptotic variances of FastICA (Tichavsky, Koldovsky and Oja, 2006)."""

import numpy as np

from .._backends.mapping import check_columns
from .._backends.opening import opened_real
from .._backends.own_contrast import taking_numpy_too
from .._contrasts import Fun, contrast_of
from .._core.contrast import Contrast
from .._core.grid import cell_middles
from .._core.request import Projection
from .._core.samples import Samples
from .._core.types import Array, Data
from .._prepare.spread import measure_columns
from .._result import ICAResult
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.blind_spots import CLEARLY
from .._solvers.scores import fisher_information

MOMENT_CELLS = 4096
BYTES_PER_CELL = 64
INSEPARABLE = 0.5
"""The variance of the leak in an even mixture of two sources."""
TINY = 1e-12


def expected_error(
    result: ICAResult,
    X: Data,
    *,
    fun: Fun | None = None,
    workers: int | None = None,
    memory: Memory = None,
) -> Array:
    """How much of each source is expected to have leaked into each other component.

    The prediction holds for independent sources and independent samples. Where neighbouring samples
    are correlated, as in EEG, there are fewer effective samples and the true error is larger.

    Parameters
    ----------
    result : ICAResult
        From `fastica` on real data.
    X : data of shape (n, p)
        The data that it was fitted on.
    fun : callable, optional
        The contrast, if it was your own.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    ndarray of shape (k, k)
        Entry (i, j) is the root mean square amplitude of source j in component i. The diagonal is 0,
        and 0.71 means that a pair cannot be told apart.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(10_000, 2))
    >>> expected_error(fastica_jit.fastica(X), X).round(2)
    array([[0.  , 0.01],
           [0.01, 0.  ]])
    """
    if result.algorithm is None or np.iscomplexobj(result.mean):
        raise ValueError(f"expected_error is for fastica on real data, not for this {result.method!r} fit.")
    contrast = result.fun if fun is None else contrast_of(taking_numpy_too(fun, X))
    if contrast is None:
        raise ValueError("The fit used a contrast of your own. Pass it as fun=.")
    k = result.n_components
    with opened_real(X, Runtime(workers, memory, progress=None)) as recording:
        check_columns(recording, result.whitening.channels)
        recording.runtime.budget.reserve(
            BYTES_PER_CELL * MOMENT_CELLS * k, f"The histograms of {k:,} components"
        )
        measure_columns(recording)  # refuses NaN
        fitted_rows = recording.without(result.outliers).centred()
        samples = fitted_rows.pack(Projection(result.mean, result.unmixing, np.float32))
        variance = _scaled_variances(result, samples, contrast) / samples.n
    variance = np.minimum(variance, INSEPARABLE)
    variance[np.ix_(result.gaussian, result.gaussian)] = INSEPARABLE
    np.fill_diagonal(variance, 0)
    return np.sqrt(variance)


def _scaled_variances(result: ICAResult, sources: Samples, contrast: Contrast) -> Array:
    """n times the variance of each leak."""
    identity = np.eye(result.n_components)
    if "adaptive" in result.refinements:  # the Cramer-Rao bound
        fisher = 1 + fisher_information(sources, identity) + TINY
        return fisher / (fisher * fisher[:, None] - 1)

    kappa, noise = _kappa_and_noise(sources, contrast)
    if "rescued" in result.refinements:  # for the true score, both are the information
        fitted = fisher_information(sources, identity)
        kappa, noise = np.where(fitted * noise > CLEARLY * kappa**2, fitted, [kappa, noise])
    elif result.algorithm == "deflation":
        own = noise / kappa**2
        place = np.argsort(result.extraction_order)
        return np.where(place[:, None] < place, own[:, None], own + 1)
    return (noise[:, None] + noise + kappa**2) / (kappa[:, None] + kappa) ** 2


def _kappa_and_noise(sources: Samples, contrast: Contrast) -> tuple[Array, Array]:
    """For each source, |E[g' - y g]|, and the variance of g that no straight line explains."""
    share = sources.histogram(np.eye(sources.width), MOMENT_CELLS) / sources.n
    y = cell_middles(MOMENT_CELLS)
    g, dg, _ = (term[:, 0] for term in contrast.terms(np, y[:, None]))
    kappa = np.abs(share @ (dg - y * g)) + TINY
    noise = np.abs(share @ g**2 - (share @ g) ** 2 - (share @ (y * g)) ** 2 / (share @ y**2))
    return kappa, noise
