"""AMICA with several models (Palmer, Kreutz-Delgado and Makeig, 2012)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._backends.labelled import first_column
from ..._backends.mapping import ColumnMap, Columns
from ..._backends.opening import opened_real
from ..._contrasts import LogCosh
from ..._core import checks
from ..._core.block import Block
from ..._core.linalg import NEVER_ZERO, unit_rows
from ..._core.model_requests import posteriors_of
from ..._core.recording import NO_ROWS
from ..._core.types import Array, Components, Data, Seed, Sign
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import precision_for, prepare, solver_bytes
from ..._result import listed
from ..._result.archive import Saveable
from ..._result.report import Method, assemble, warn
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.densities import shape_significance
from ..._solvers.driver import Callback, Driver
from ..._solvers.solution import Solution, starting_at
from ..._solvers.stages import rough_default
from .amica import AmicaResult, checked_parts, log_density_of, starting_rows, with_densities
from .mixture_likelihood import ROUGH_TOL, Alternation
from .mixtures import GAUSSIAN_SHARES, Mixtures, task_height
from .several_models import Climb, Models

MOST_MODELS = 32
STARTS_TIMES_COMPONENTS, STEPS_PER_START = 24, 40
"""There are ceil(STARTS_TIMES_COMPONENTS / k) starts, since few components have false optima."""
NEAR, FAR = 0.3, 3.0
"""How far from a single ICA the models begin, as a tangent: in the first start, and in the others."""
BYTES_PER_STEP_ENTRY = 200
"""For the steps that L-BFGS remembers."""


@dataclass(frozen=True, eq=False, repr=False)
class AmicaMixture(Saveable):
    """Several decompositions of the same channels, each for some of the rows.

    Attributes
    ----------
    models : tuple of AmicaResult
        The commonest first. Each has its own `mean`, and sources of unit variance over its own rows.
    weights : ndarray of shape (n_models,)
        Each model's share of the rows.
    converged : bool
    gains : ndarray
        The mean log likelihood of the fitted rows after each step on all of them, less that after the first.
    """

    models: tuple[AmicaResult, ...]
    weights: Array
    converged: bool
    gains: Array

    def probabilities(self, X: Data, *, workers: int | None = None, memory: Memory = None) -> Data:
        """The probability of each model, for each row alone. Smooth them over time to see the changes.

        Parameters
        ----------
        X : data of shape (n, p)
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        data of shape (n, n_models)
            Of X's kind. Each row adds up to 1.

        Examples
        --------
        >>> import numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(4000, 2))
        >>> amica_mixture(X, 2, tol=1e-4).probabilities(X)[:3].sum(axis=1)
        array([1., 1., 1.])
        """
        given = Columns(len(self.models), [f"model{number}" for number in range(len(self.models))], "model")
        return self._map(lambda _, posteriors: posteriors.T, given)(X, None, workers, memory)

    def log_likelihood(self, X: Data, *, workers: int | None = None, memory: Memory = None) -> Data:
        """The natural logarithm of the mixture's density at each row, as `AmicaResult.log_likelihood` has it.

        Parameters
        ----------
        X : data of shape (n, p)
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        data of shape (n,)

        Examples
        --------
        >>> import numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
        >>> print(amica_mixture(X, 1).log_likelihood(X).mean().round(1))  # -2 (1 + log 2)
        -3.4
        """
        mapping = self._map(lambda likelihoods, _: likelihoods[:, None], Columns(1, ["log_likelihood"]))
        return first_column(mapping(X, None, workers, memory))

    def __repr__(self) -> str:
        shares = ", ".join(f"{weight:.1%}" for weight in self.weights)
        ending = "converged" if self.converged else "NOT converged"
        k, n_iter = self.models[0].n_components, self.models[0].n_iter
        return f"AmicaMixture({k} components in models of {shares}, {ending} in {n_iter} steps)"

    def _map(self, choose: Callable[[Any, Any], Any], given: Columns) -> ColumnMap:
        densities, first = [log_density_of(model) for model in self.models], self.models[0]
        of_rows = functools.partial(_judged, densities, np.log(self.weights + NEVER_ZERO), choose)
        return ColumnMap(
            lambda _: of_rows, first.whitening.channels, given, height=task_height(first.densities)
        )


def _judged(densities: list[Any], log_weights: Array, choose: Callable[[Any, Any], Any], block: Block) -> Any:
    xp = block.xp
    log_joint = xp.stack([each(block)[:, 0] + float(prior) for each, prior in zip(densities, log_weights)])
    return choose(*posteriors_of(xp, log_joint))


def amica_mixture(
    X: Data,
    n_models: int,
    n_components: Components = None,
    *,
    n_mixtures: int = 3,
    screen: bool = True,
    sign: Sign = "mixing",
    tol: float | None = None,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> AmicaMixture:
    """AMICA for a recording whose mixing or sources change between a few states.

    Each row comes from one of `n_models` models, which have their own components, densities and means.
    The order of the rows plays no part.

    Parameters
    ----------
    X : data of shape (n, p)
    n_models : int
        At most 32. Each needs about as many rows as a fit of its own.
    n_components : int, float or None
        All models share one PCA.
    n_mixtures : int
        As for `amica`.
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback : optional
        As for `fastica`. The callback's `w` has the components of one model after the other.

    Returns
    -------
    result with `models`, `weights`, `converged`, `probabilities`, `log_likelihood` and `save`

    Warns
    -----
    ConvergenceWarning
        If the fit has not converged, or a model has lost its rows.

    Examples
    --------
    >>> import numpy as np
    >>> S = np.random.default_rng(0).laplace(size=(8000, 2))
    >>> X = np.vstack([S[:6400] @ [[1, 0.1], [0.1, 0.2]], S[6400:] @ [[0.2, 1], [0.1, -1]]])
    >>> amica_mixture(X, 2).weights.round(1)
    array([0.8, 0.2])
    """
    generator, n_mixtures = checks.generator(rng), checked_parts(n_mixtures)
    n_models = checks.count("n_models", n_models)
    checks.within_limit("amica_mixture", "models", n_models, MOST_MODELS, "Lower n_models.")
    method = Method("amica", sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared = prepare(recording, n_components, screen, precision_for(driver.tol, LogCosh()))
        k = len(prepared.axes.matrix)
        n_bytes = n_models * (solver_bytes(k, recording.n_columns) + BYTES_PER_STEP_ENTRY * k * k)
        runtime.budget.reserve(n_bytes, f"Fitting {n_models} models of {k:,} components", holder="models")
        prepared = prepared.within_budget()
        climb = Climb(prepared.samples, _start(prepared, n_models, n_mixtures, generator, driver))
        solution = driver.run(climb.steps(driver.tol)) if driver.may_go_on else starting_at(climb.models.w)
        models = climb.with_unit_variances()
        order = np.argsort(-models.weights, stable=True)
        results = tuple(_result(models, number, solution, prepared, driver, method) for number in order)
    likelihoods = np.array(climb.likelihoods)
    mixture = AmicaMixture(
        results, models.weights[order], not solution.unsettled.any(), likelihoods - likelihoods[:1]
    )
    if not driver.was_stopped and not mixture.converged:
        warn(f"The mixture did not converge in {driver.n_iter} steps. Raise max_iter.")
    if len(lost := np.flatnonzero(~climb.has_rows(mixture.weights))):
        warn(f"Models {listed(lost)} have next to no rows, so their components mean nothing. Lower n_models.")
    return mixture


def _start(
    prepared: Prepared, n_models: int, n_parts: int, generator: np.random.Generator, driver: Driver
) -> Models:
    """The best of a start near one ICA, and of others with random rotations and centres and plain densities.

    Long data is first fitted on a subsample.
    """
    samples = starting_rows(prepared.samples, n_models)
    k = samples.width
    rough = rough_default(samples, prepared.axes.random_start(generator))
    single = Alternation.starting_at(unit_rows(rough.w), samples, n_parts)
    weights = np.full(n_models, 1 / n_models)

    def disturbed(scatter: float, mixtures: Mixtures, centres: Array) -> Climb:
        noise = generator.standard_normal((n_models, k, k)) / k**0.5
        w = np.vstack((np.eye(k) + scatter * noise) / np.hypot(1, scatter) @ single.w)
        return Climb(samples, Models(w, centres, mixtures.repeated(len(w)), weights))

    bell = Mixtures.first(GAUSSIAN_SHARES[None], n_parts, samples.runtime)
    rivals = [disturbed(NEAR, single.mixtures, np.zeros(n_models * k))]
    for _ in range((STARTS_TIMES_COMPONENTS - 1) // k):
        rivals.append(disturbed(FAR, bell, generator.standard_normal(n_models * k) / k**0.5))
    for rival in rivals if len(rivals) > 1 else ():
        Driver(ROUGH_TOL, min(STEPS_PER_START, driver.max_iter)).run(rival.steps(ROUGH_TOL))
    climb = max(rivals, key=lambda rival: rival.likelihoods[-1:])
    if samples is not prepared.samples:
        tol = max(driver.tol, ROUGH_TOL)
        driver.run(climb.steps(tol), tol=tol, most_steps=driver.max_iter // 2, on_subsample=True)
    return climb.models


def _result(
    models: Models, number: int, whole: Solution, prepared: Prepared, driver: Driver, method: Method
) -> AmicaResult:
    w, axes = models.matrices[number], prepared.axes
    own = slice(number * len(w), (number + 1) * len(w))
    significance = shape_significance(prepared.samples, unit_rows(w))
    solution = Solution(w, whole.unsettled[own], significance, gains_noise=whole.gains_noise)
    result = assemble(prepared, solution, driver.course, method)
    result = replace(result, mean=axes.mean + axes.inverse @ np.linalg.solve(w, models.centres[own]))
    fit = Alternation(w, Mixtures(*(field[own] for field in models.mixtures)))
    return with_densities(result, fit, NO_ROWS.copy())
