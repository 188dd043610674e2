"""Projection pursuit with the negentropy approximations of Jones and Sibson (1987) and Hyvarinen (1998)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..._backends.opening import opened_real
from ..._contrasts import Cube, Exp, LogCosh, Skew
from ..._core import checks
from ..._core.component_requests import Score
from ..._core.contrast import Contrast, gaussian_moments
from ..._core.linalg import unit_rows
from ..._core.samples import Samples
from ..._core.types import Array, Data, Seed, Sign
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import prepare
from ..._result import ICAResult
from ..._result.gaussian import measure_significance
from ..._result.order import signed
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.descent import Slope, descent, lbfgs
from ..._solvers.driver import Callback, Driver, Step
from ..._solvers.few import candidates
from ..._solvers.objective import LOSS_NOISE, Objective
from ..._solvers.solution import Solution, found_by_chance
from ..._solvers.stages import START_STEPS, START_TOL
from ..._solvers.subsamples import about

TERMS: dict[str, tuple[Contrast, ...]] = {
    "logcosh": (LogCosh(),),
    "exp": (Exp(),),
    "moments": (Skew(), Cube()),
    "kurtosis": (Cube(),),
}
PURSUIT_ROWS = 32_768
FIRST_STEPS, LATER_STEPS = 40, 5
"""Of the search for each direction. The starts keep what they have gained."""
SPARE_STARTS = 16
SPENT = 0.7
"""A start with this cosine to a direction that has been found begins again elsewhere."""
LEAST_CURVATURE = 1e-12


@dataclass(frozen=True, eq=False, repr=False)
class PursuitResult(ICAResult):
    """An `ICAResult` whose components are sorted by `index`.

    Attributes
    ----------
    index : ndarray of shape (k,)
        The approximate negentropy along each direction, or the size of its excess kurtosis.
    """

    index: Array


def projection_pursuit(
    X: Data,
    n_components: int | None = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    index: Literal["logcosh", "exp", "moments", "kurtosis"] = "logcosh",
    tol: float = 1e-8,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> PursuitResult:
    """The most non-Gaussian directions of the whole whitened space, one at a time and best first.

    PCA discards nothing first, so structure of little variance is found too.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, optional
        How many directions; by default, as many as the rank.
    index : {"logcosh", "exp", "moments", "kurtosis"}
        The first three approximate negentropy, "moments" as skewness^2 / 12 + kurtosis^2 / 48.
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback : optional
        As for `fastica` in deflation.

    Returns
    -------
    PursuitResult

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(5000, 5))
    >>> X[:, 3] = 0.01 * np.sign(X[:, 3])
    >>> projection_pursuit(X, 1, index="kurtosis").index.round(1)
    array([2.])
    """
    checks.choice("index", index, TERMS)
    generator = checks.generator(rng)
    wanted = None if n_components is None else checks.count("n_components", n_components)
    terms = [_Term(contrast, *_gaussian_value(contrast)) for contrast in TERMS[index]]
    method = Method(f"projection_pursuit {index}", arrange=signed, find_gaussian=_within_chance, sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        checks.components(wanted, recording.n_columns)
        prepared = prepare(recording, None, screen)
        checks.rank_suffices(wanted, prepared.axes.rank, prepared.samples.n)
        solution, values = _pursue(prepared, terms, wanted or prepared.axes.rank, generator, driver)
        result = report(prepared, solution, driver.course, method)
    return PursuitResult(**vars(result), index=np.sqrt(48 * values) if index == "kurtosis" else values)


def _within_chance(prepared: Prepared, solution: Solution) -> Array:
    """Each direction was the best in all that its predecessors left."""
    chance = found_by_chance(prepared.axes.rank - np.arange(len(solution.w)))
    return measure_significance(prepared, solution.w, solution.significance) < chance


def _pursue(
    prepared: Prepared, terms: list["_Term"], count: int, generator: np.random.Generator, driver: Driver
) -> tuple[Solution, Array]:
    """The `count` best directions, best first, and the negentropy of each."""
    samples, rank = prepared.samples, prepared.axes.rank
    some = about(samples, PURSUIT_ROWS)
    random = prepared.axes.random_start(generator, count)
    rough = candidates(Objective(some, LogCosh()), random, Driver(START_TOL, START_STEPS))
    starts = np.vstack([rough, generator.standard_normal((len(rough) + SPARE_STARTS, rank))])
    found = np.empty((0, rank))
    values, unsettled = np.empty(count), np.empty(count, bool)
    for place in range(count):
        starts = _climb(some, terms, starts, found, LATER_STEPS if place else FIRST_STEPS)
        loss = _Negentropy(samples, terms, found)
        steps = descent(lbfgs(loss, starts[:1]), _rate(samples, terms, starts[:1], found))
        polished = driver.run(steps, counted_from=0)
        found = polished.w
        values[place] = loss.latest
        unsettled[place] = polished.unsettled.any()
        is_spent = np.abs(starts @ found[-1]) > SPENT
        starts[is_spent] = generator.standard_normal((is_spent.sum(), rank))
    order = np.argsort(-values, kind="stable")
    values, w = values[order], found[order]
    significance = np.sqrt(2 * samples.n * values)
    return Solution(w, unsettled[order], significance), values


class _Term(NamedTuple):
    """Contributes (E[G(y)] - mean)^2 / (2 variance) to the negentropy."""

    contrast: Contrast
    mean: float
    variance: float


def _gaussian_value(contrast: Contrast) -> tuple[float, float]:
    return gaussian_moments(lambda y: contrast.terms(np, y)[2])


class _Rated(NamedTuple):
    w: Array
    value: Array
    gradient: Array
    """Along the sphere, and orthogonal to the directions found."""
    curvature: Array


def _rate(samples: Samples, terms: list[_Term], w: Array, found: Array) -> _Rated:
    w = unit_rows(w - w @ found.T @ found)
    value = np.zeros(len(w))
    gradient = np.zeros_like(w)
    curvature = np.full(len(w), LEAST_CURVATURE)
    for contrast, mean, variance in terms:
        n, gz, dg, total = samples.reduce(Score(w, contrast))
        excess = total / n - mean
        along = np.vecdot(gz, w)
        value += excess**2 / (2 * variance)
        gradient += (excess / variance / n)[:, None] * (gz - along[:, None] * w)
        curvature += np.abs(excess * (dg - along)) / variance / n
    return _Rated(w, value, gradient - gradient @ found.T @ found, curvature)


def _climb(samples: Samples, terms: list[_Term], w: Array, found: Array, steps: int) -> Array:
    """Newton steps uphill for all directions in each pass, halved where they fail. The best comes first."""
    here = _rate(samples, terms, w, found)
    length = np.ones(len(w))
    for _ in range(steps):
        trial = _rate(samples, terms, here.w + (length / here.curvature)[:, None] * here.gradient, found)
        better = trial.value > here.value
        for kept, new in zip(here, trial):
            kept[better] = new[better]
        length = np.where(better, np.minimum(2 * length, 1), length / 2)
    return here.w[np.argsort(-here.value)]


class _Negentropy:
    """Negated, the `Loss` for one direction beside those `found`."""

    longest_step = Contrast.longest_step
    sampling_error = np.nan
    signs = np.ones(1)

    def __init__(self, samples: Samples, terms: list[_Term], found: Array) -> None:
        self.samples, self.terms, self.found = samples, terms, found

    def signs_for(self, rated: _Rated) -> Array:
        return self.signs

    def arrive(self, rated: _Rated) -> tuple[Step, Slope]:
        self.latest = rated.value[0]
        newton = self.precondition(rated, rated.gradient)
        return Step(np.vstack([self.found, rated.w]), (newton**2).sum(axis=1) / 2), self.slope(rated)

    def precondition(self, rated: _Rated, gradient: Array) -> Array:
        return gradient / rated.curvature

    def slope(self, here: _Rated) -> Slope:
        return Slope(-here.value[0], -here.gradient, LOSS_NOISE)

    def move(self, here: _Rated, step: Array) -> _Rated:
        return _rate(self.samples, self.terms, here.w + step, self.found)
