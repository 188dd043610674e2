"""ICA under Gaussian noise, by quasi-whitening and bias-free fixed points (Hyvarinen, 1999)."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._contrasts import LogCosh
from .._fit import opened, report
from .._linalg import polar, unit_rows
from .._monitor import Callback
from .._prepare.stage import prepare
from .._result import ICAResult
from .._solvers import fixed_point, saddles
from .._solvers.rough import rough_fastica
from .._solvers.state import Point, Problem, Solution
from .._solvers.subsamples import Recombined
from .._types import Array, Data, Seed
from ._noise_levels import estimate_noise
from ._shared import within_limit

MOST_COLUMNS = 1000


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
    screen, tol, max_iter, rng, workers, memory, progress, callback : optional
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
    (tol, max_iter), generator = _checks.stopping_rule(tol, max_iter), _checks.generator(rng)
    wanted = None if n_components is None else _checks.count("n_components", n_components)
    with opened(X, workers, memory, progress, callback) as source:
        within_limit(
            "noisy_ica", "columns", source.width, MOST_COLUMNS, "Select fewer, or reduce X by PCA first."
        )
        _checks.components(wanted, source.width)
        noise = None if noise_cov is None else _as_covariance(noise_cov, source.width)
        prepared = prepare(source, None, screen)
        samples, axes = prepared.samples, prepared.axes
        k = wanted or axes.rank
        _checks.rank_suffices(k, axes.rank, samples.n)
        if noise is None:
            noise = estimate_noise(samples, axes, k, generator)
        problem = Problem(samples, LogCosh(), tol, max_iter, source.runtime.monitor)
        solution = _separate(problem, axes.matrix @ noise @ axes.matrix.T, generator.standard_normal((k, k)))
        return NoisyICAResult(**vars(report(source, prepared, solution, "noisy_ica")), noise_cov=noise)


def _separate(white: Problem, noise: Array, start: Array) -> Solution:
    """As many sources as `start` has rows, given the covariance of the noise in the white samples."""
    k, samples = len(start), white.samples
    signal, directions = np.linalg.eigh(np.eye(samples.width) - noise)
    signal, directions = signal[-k:], directions[:, -k:]
    if signal[0] <= 1e-6:
        raise ValueError(
            f"Only {np.count_nonzero(signal > 1e-6)} directions of X stand above the noise, not {k}. "
            "Is noise_cov too large, or n_components?"
        )
    # In these coordinates the signal alone is white.
    quasi_white = replace(white, samples=Recombined(samples, (directions / np.sqrt(signal)).T))
    problem = _NoisyProblem(**vars(quasi_white), noise=1 / signal - 1)
    start = rough_fastica(Recombined(samples, directions.T), start).w * np.sqrt(signal)
    solution = saddles.escape(problem, problem, _converge(problem, start), _converge)
    mixing = (directions * np.sqrt(signal)) @ solution.w.T
    # On white data, the mixing's transpose is the Wiener filter.
    return replace(solution, w=mixing.T, white_mixing=mixing)


@dataclass(frozen=True)
class _NoisyProblem(Problem):
    noise: Array
    """The noise variance in each coordinate."""

    def at(self, w: Array) -> Point:
        """By Stein's lemma the noise adds E[g'] w noise to E[g z], whatever g is. So that is taken off."""
        spread = np.sqrt(1 + w**2 @ self.noise)[:, None]
        seen = super().at(w / spread)
        gz = (seen.gz - seen.dg[:, None] * seen.w * self.noise) / spread
        return Point(self, w, gz, seen.dg / spread[:, 0] ** 2, seen.value, seen.bend)


def _converge(problem: Problem, w: Array) -> Solution:
    return fixed_point.iterate(problem, polar(unit_rows(w)), polar, cold=True, persist=True)


def _as_covariance(noise_cov: Any, p: int) -> Array:
    if np.shape(noise_cov) not in ((), (p,), (p, p)):
        raise ValueError(
            f"noise_cov must be a number, or have shape ({p},) or ({p}, {p}), not {np.shape(noise_cov)}."
        )
    noise = _checks.matrix(
        "noise_cov", noise_cov if np.ndim(noise_cov) == 2 else np.diag(np.broadcast_to(noise_cov, p))
    )
    size = np.sqrt(np.abs(noise.diagonal())) + 1e-150
    relative = noise / size / size[:, None]
    if (
        np.iscomplexobj(noise)
        or np.abs(relative - relative.T).max() > 1e-6
        or np.linalg.eigvalsh(relative)[0] < -1e-6
    ):
        raise ValueError("noise_cov must be real, symmetric and positive semi-definite.")
    return noise
