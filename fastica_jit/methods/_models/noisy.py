"""ICA under Gaussian noise, by quasi-whitening and bias-free fixed points (Hyvarinen, 1999)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._backends.opening import opened_real
from ..._contrasts import LogCosh
from ..._core import checks
from ..._core.linalg import NEVER_ZERO, polar
from ..._core.samples import Recombined, Samples
from ..._core.types import Array, Data, Seed, Sign
from ..._prepare.preparing import prepare
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Callback, Driver
from ..._solvers.noisy_objective import NoisyObjective
from ..._solvers.solution import Solution
from ..._solvers.stages import ALGORITHMS, NEARBY, rough_fastica, separate
from .noise_levels import estimate_noise

MOST_COLUMNS = 1000
NEGLIGIBLE = 1e-6
"""A share of a variance that may be rounding in float32."""


@dataclass(frozen=True, eq=False, repr=False)
class NoisyICAResult(ICAResult):
    """An `ICAResult` whose `transform` gives the linear least-mean-square estimate of the sources.

    `mixing` is for sources of unit variance. Their estimates are shrunk, and so have less.

    Attributes
    ----------
    noise_cov : ndarray of shape (p, p)
        As given, or as estimated.
    """

    noise_cov: Array


def noisy_ica(
    X: Data,
    n_components: int | None = None,
    noise_cov: Any = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    tol: float = 1e-8,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> NoisyICAResult:
    """ICA for x = A s + Gaussian noise, without the bias that noise gives plain FastICA.

    The mixing can be identified, up to order and sign, and its error falls to 0 with more samples.
    The sources cannot: noise stays in them however long the recording. A Gaussian source cannot be
    told from noise. At most 1,000 columns.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, optional
        The number of sources; by default, the rank.
    noise_cov : number, or array of shape (p,) or (p, p), optional
        The noise's variance or covariance. If there are more channels than sources it may be left
        out, and noise that is independent between channels is estimated.
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback : optional
        As for `fastica`.

    Returns
    -------
    NoisyICAResult

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> X = rng.laplace(size=(50_000, 2)) @ rng.normal(size=(2, 6)) + 0.5 * rng.normal(size=(50_000, 6))
    >>> np.sqrt(noisy_ica(X, 2).noise_cov.diagonal()).round(1)
    array([0.5, 0.5, 0.5, 0.5, 0.5, 0.5])
    """
    generator = checks.generator(rng)
    wanted = None if n_components is None else checks.count("n_components", n_components)
    method = Method("noisy_ica", sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        checks.within_limit(
            "noisy_ica", "columns", recording.width, MOST_COLUMNS, "Select fewer, or reduce X by PCA first."
        )
        checks.components(wanted, recording.width)
        noise = None if noise_cov is None else _as_covariance(noise_cov, recording.width)
        prepared = prepare(recording, None, screen)
        samples, axes = prepared.samples, prepared.axes
        k = wanted or axes.rank
        checks.rank_suffices(k, axes.rank, samples.n)
        if noise is None:
            noise = estimate_noise(samples, axes, k, generator)
        solution = _separate(
            samples, axes.matrix @ noise @ axes.matrix.T, generator.standard_normal((k, k)), driver
        )
        result = report(prepared, solution, driver.course, method)
    return NoisyICAResult(**vars(result), noise_cov=noise)


def _separate(samples: Samples, noise: Array, start: Array, driver: Driver) -> Solution:
    """As many sources as `start` has, given the covariance of the noise in the white samples."""
    k = len(start)
    signal, directions = np.linalg.eigh(np.eye(samples.width) - noise)
    signal, directions = signal[-k:], directions[:, -k:]
    if signal[0] <= NEGLIGIBLE:
        raise ValueError(
            f"Only {np.count_nonzero(signal > NEGLIGIBLE)} directions of X stand above the noise, not {k}. "
            "Is noise_cov too large, or n_components?"
        )
    objective = NoisyObjective(samples, LogCosh(), (directions / np.sqrt(signal)).T, noise=1 / signal - 1)
    rough = rough_fastica(Recombined(samples, directions.T), polar(start))
    solution = separate(ALGORITHMS["symmetric"], objective, rough.w * np.sqrt(signal), NEARBY, False, driver)
    mixing = (directions * np.sqrt(signal)) @ solution.w.T
    # On white data, the mixing's transpose is the Wiener filter.
    return replace(solution, w=mixing.T, white_mixing=mixing)


def _as_covariance(noise_cov: Any, p: int) -> Array:
    if np.shape(noise_cov) not in ((), (p,), (p, p)):
        raise ValueError(
            f"noise_cov must be a number, or have shape ({p},) or ({p}, {p}), not {np.shape(noise_cov)}."
        )
    full = noise_cov if np.ndim(noise_cov) == 2 else np.diag(np.broadcast_to(noise_cov, p))
    noise = checks.matrix("noise_cov", full)
    size = np.sqrt(np.abs(noise.diagonal()) + NEVER_ZERO)
    relative = noise / size / size[:, None]
    is_symmetric = not np.iscomplexobj(noise) and np.abs(relative - relative.T).max() <= NEGLIGIBLE
    if not is_symmetric or np.linalg.eigvalsh(relative)[0] < -NEGLIGIBLE:
        raise ValueError("noise_cov must be real, symmetric and positive semi-definite.")
    return noise
