"""Projection pursuit with the negentropy approximations of Jones and Sibson (1987) and Hyvarinen (1998)."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._contrasts import Contrast, Cube, Exp, LogCosh, Skew, gaussian_moments
from .._fit import opened, report, signed
from .._gaussian import allow_for_rows
from .._linalg import unit_rows
from .._monitor import Callback, Monitor
from .._passes import Samples, Score
from .._prepare.prepared import Prepared
from .._prepare.stage import prepare
from .._result import ICAResult
from .._solvers.lbfgs import Descent, Slope
from .._solvers.rough import rough_fastica
from .._solvers.state import Solution, found_by_chance
from .._solvers.subsamples import about
from .._types import Array, Data, Seed

TERMS: dict[str, tuple[Contrast, ...]] = {
    "logcosh": (LogCosh(),),
    "exp": (Exp(),),
    "moments": (Skew(), Cube()),
    "kurtosis": (Cube(),),
}
SEARCH_ROWS = 32_768
SEARCH_STEPS = 40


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
    screen, tol, max_iter, rng, workers, memory, progress, callback : optional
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
    _checks.choice("index", index, TERMS)
    (tol, max_iter), generator = _checks.stopping_rule(tol, max_iter), _checks.generator(rng)
    wanted = None if n_components is None else _checks.count("n_components", n_components)
    terms = [_Term(contrast, *_gaussian_value(contrast)) for contrast in TERMS[index]]
    with opened(X, workers, memory, progress, callback) as source:
        _checks.components(wanted, source.n_columns)
        prepared = prepare(source, None, screen)
        rank = prepared.axes.rank
        _checks.rank_suffices(wanted, rank, prepared.samples.n)
        solution, values = _pursue(
            prepared, terms, wanted or rank, generator, tol, max_iter, source.runtime.monitor
        )
        # Each direction was the best in all that its predecessors left.
        chance = found_by_chance(rank - np.arange(len(values)))
        gaussian = allow_for_rows(prepared, solution.w, solution.significance) < chance
        result = report(
            source, prepared, solution, f"projection_pursuit {index}", arrange=signed, gaussian=gaussian
        )
    return PursuitResult(**vars(result), index=np.sqrt(48 * values) if index == "kurtosis" else values)


def _pursue(
    prepared: Prepared,
    terms: list["_Term"],
    count: int,
    generator: np.random.Generator,
    tol: float,
    max_iter: int,
    monitor: Monitor,
) -> tuple[Solution, Array]:
    """The `count` best directions, best first, and the negentropy of each."""
    samples, rank = prepared.samples, prepared.axes.rank
    some = about(samples, SEARCH_ROWS)
    rough = rough_fastica(some, prepared.axes.random_start(generator))
    starts = np.vstack([rough.w, generator.standard_normal((rank + 16, rank))])
    found = np.empty((0, rank))
    outcomes: list[tuple[object, ...]] = []
    for _ in range(count):
        starts = _climb(some, terms, starts, found, SEARCH_STEPS // 8 if len(found) else SEARCH_STEPS)
        best, *outcome = _polish(samples, terms, starts[:1], found, tol, max_iter, monitor)
        found = np.vstack([found, best.w])
        outcomes.append((best.value[0], *outcome))
        # Starts that have reached this direction are spent, and begin again elsewhere.
        spent = np.abs(starts @ best.w[0]) > 0.7
        starts[spent] = generator.standard_normal((spent.sum(), rank))
    values, unsettled, steps = map(np.array, zip(*outcomes))
    order = np.argsort(-values, kind="stable")
    values, w = values[order], found[order]
    significance = np.sqrt(2 * samples.n * values)
    return Solution(w, unsettled[order], significance, int(steps.max()), white_mixing=w.T), values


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
    value, gradient, curvature = np.zeros(len(w)), np.zeros_like(w), np.full(len(w), 1e-12)
    for contrast, mean, variance in terms:
        n, gz, dg, total = samples.reduce(Score(w, contrast))
        excess, along = total / n - mean, np.vecdot(gz, w)
        value += excess**2 / (2 * variance)
        gradient += (excess / variance / n)[:, None] * (gz - along[:, None] * w)
        curvature += np.abs(excess * (dg - along)) / variance / n
    return _Rated(w, value, gradient - gradient @ found.T @ found, curvature)


def _climb(samples: Samples, terms: list[_Term], w: Array, found: Array, steps: int) -> Array:
    """Newton steps uphill for all rows in each pass, halved where they fail. The best row comes first."""
    here, length = _rate(samples, terms, w, found), np.ones(len(w))
    for _ in range(steps):
        trial = _rate(samples, terms, here.w + (length / here.curvature)[:, None] * here.gradient, found)
        better = trial.value > here.value
        for kept, new in zip(here, trial):
            kept[better] = new[better]
        length = np.where(better, np.minimum(2 * length, 1), length / 2)
    return here.w[np.argsort(-here.value)]


def _polish(
    samples: Samples, terms: list[_Term], w: Array, found: Array, tol: float, max_iter: int, monitor: Monitor
) -> tuple[_Rated, bool, int]:
    here, n_iter = _rate(samples, terms, w, found), 0
    descent: Descent[_Rated] = Descent(
        lambda here, step: _rate(samples, terms, here.w + step, found),
        lambda at: Slope(-at.value[0], -at.gradient),
        Contrast.longest_step,
    )
    while True:
        turn, n_iter = np.sum((here.gradient / here.curvature) ** 2) / 2, n_iter + 1
        if not monitor.stopped:
            monitor.step(np.vstack([found, here.w]), turn)
        if turn <= tol or n_iter >= max_iter or monitor.stopped:
            return here, not turn <= tol, n_iter
        here = descent.step(here, (1 / here.curvature).__mul__)
