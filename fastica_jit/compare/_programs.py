"""The programs that can be compared. Each runs with its own defaults, unless a comment says otherwise."""

import functools
import importlib.util
import timeit
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._api.fastica import fastica
from .._core.types import Algorithm, Array

OURS = "fastica_jit"
TUNING_SHAPE = 16, 30_000


class Job(NamedTuple):
    X: Array
    n_components: int | None = None
    algorithm: Algorithm = "symmetric"
    seed: int = 0


class Fit(NamedTuple):
    unmixing: Array
    converged: bool


class Program(NamedTuple):
    module: str
    package: str
    """Its name for pip."""
    fit: Callable[[Job], Fit]
    has_deflation: bool = True

    @property
    def is_installed(self) -> bool:
        return is_installed(self.module)


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def _by_fastica_jit(job: Job) -> Fit:
    result = fastica(job.X, job.n_components, algorithm=job.algorithm, rng=job.seed, progress=False)
    return Fit(result.unmixing, result.converged)


def _by_scikit_learn(job: Job, **options: Any) -> Fit:
    from sklearn.decomposition import FastICA

    model = _estimator(FastICA, job, **options).fit(job.X)
    return Fit(model.components_, model.n_iter_ < model.max_iter)


def _by_scikit_learn_eigh(job: Job) -> Fit:
    """Its quicker whitening, for long data."""
    return _by_scikit_learn(job, whiten_solver="eigh")


def _by_fastica_torch(job: Job) -> Fit:
    """On the CPU."""
    import torch
    from fastica_torch import FastICA

    model = _estimator(FastICA, job).fit(torch.from_numpy(job.X))
    return Fit(model.components_.numpy(), model.n_iter_ < model.max_iter)


def _by_picard(job: Job) -> Fit:
    """Ten times its own tolerance, which spares it steps that do not change the quality."""
    from picard import picard

    tune_picard()
    with warnings.catch_warnings(record=True, action="always") as caught:
        whitening, w, _ = picard(job.X.T, n_components=job.n_components, tol=1e-6, random_state=job.seed)
    return Fit(w @ whitening, not any("did not converge" in str(each.message) for each in caught))


@functools.cache
def tune_picard() -> None:
    """It uses numexpr if that is installed, which on some machines is the slower way. Time both."""
    from picard import densities

    tanh, y = densities.Tanh(), np.random.default_rng(0).laplace(size=TUNING_SHAPE)

    def seconds_with(numexpr: Any) -> float:
        densities.ne = numexpr
        return min(timeit.repeat(lambda: (tanh.log_lik(y), tanh.score_and_der(y)), number=1, repeat=3))

    densities.ne = min(densities.ne, None, key=seconds_with)


def _estimator(kind: Any, job: Job, **options: Any) -> Any:
    algorithm = "parallel" if job.algorithm == "symmetric" else job.algorithm
    return kind(job.n_components, algorithm=algorithm, random_state=job.seed, **options)


PEERS = {
    "scikit-learn": Program("sklearn", "scikit-learn", _by_scikit_learn),
    "scikit-learn-eigh": Program("sklearn", "scikit-learn", _by_scikit_learn_eigh),
    "fastica-torch": Program("fastica_torch", "fastica-torch", _by_fastica_torch),
    "picard": Program("picard", "python-picard", _by_picard, has_deflation=False),
}
PROGRAMS = {OURS: Program(OURS, OURS, _by_fastica_jit), **PEERS}
