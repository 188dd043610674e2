"""Icasso (Himberg, Hyvarinen and Esposito, 2004)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .. import _checks, _contrasts
from .._backends.runtime import Memory
from .._fastica import Plan
from .._fit import opened, report
from .._linalg import gram_schmidt, unit_rows
from .._monitor import Monitor
from .._prepare.prepared import Prepared
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._result import ICAResult
from .._solvers.densities import shape_significance
from .._solvers.state import Solution
from .._solvers.subsamples import rewhitened
from .._types import Algorithm, Array, Data, Seed

DRAWS = 20
"""Tries at a bootstrap sample that has the full rank."""


@dataclass(frozen=True, eq=False)
class Stability:
    """The answer of `stability`.

    Attributes
    ----------
    result : ICAResult
        The most central estimate of each cluster. They come from different runs, so each is made
        uncorrelated with the more reliable ones, which hardly moves those that are reliable.
    quality : ndarray of shape (k,)
        The mean absolute correlation within each component's cluster, less that with the other
        clusters. Near 1, every run finds the component; below about 0.8, it is not reliable.
    counts : ndarray of int, shape (k,)
        Estimates in each cluster: ideally, one from each run.
    """

    result: ICAResult
    quality: Array
    counts: Array


def stability(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    runs: int = 20,
    bootstrap: bool = True,
    algorithm: Algorithm = "symmetric",
    fun: _contrasts.Fun = "auto",
    tol: float = 1e-6,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> Stability:
    """Fit many times, and see which components keep coming back. The data is whitened only once.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    runs : int
        At least 2, each from its own random start.
    bootstrap : bool
        Also resample the rows for each run; from 25,600 rows on, in blocks of 512. This needs the
        whitened data to fit in this process's memory.
    screen, algorithm, fun, tol, max_iter, rng, workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    Stability

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> stability(X, runs=10).quality > 0.9
    array([ True,  True,  True])
    """
    runs, plan = (
        _checks.count("runs", runs, least=2),
        Plan(algorithm, fun, tol=tol, max_iter=max_iter, rng=rng),
    )
    with opened(X, workers, memory, progress) as source:
        prepared = prepare(source, n_components, screen, plan.dtype)
        samples, k = prepared.samples, len(prepared.axes.matrix)
        source.require(32 * (runs * k) ** 2, f"Clustering {runs:,} runs of {k} components")
        solutions = [_run(plan, prepared, bootstrap, source.runtime.monitor) for _ in range(runs)]
        estimates = np.vstack([each.w for each in solutions])
        central, quality, counts = _cluster(estimates, k)
        best_first = np.argsort(-quality, kind="stable")
        w = gram_schmidt(estimates[central[best_first]])
        unsettled = np.concatenate([each.unsettled for each in solutions])[central[best_first]]
        significance = shape_significance(samples, w)  # on the rows as they are: repeats look less Gaussian
        solution = Solution(w, unsettled, significance, max(each.n_iter for each in solutions))
        result = report(source, prepared, solution, f"icasso {plan.label}")
    order = best_first[np.argsort(result.extraction_order)]
    return Stability(result, quality[order], counts[order])


def _run(plan: Plan, prepared: Prepared, bootstrap: bool, monitor: Monitor) -> Solution:
    """One fit from a new start, in the coordinates of the prepared samples."""
    if not bootstrap:
        return plan.solve(prepared.samples, prepared.axes, monitor)
    for _ in range(DRAWS):
        if (drawn := prepared.samples.resample(plan.generator)) is None:
            raise ValueError("The bootstrap needs the whitened data in memory. Pass bootstrap=False.")
        if white := rewhitened(drawn, 1e-6):
            solution = plan.solve(white, prepared.axes, monitor)
            return replace(solution, w=unit_rows(solution.w @ white.basis))
    raise ValueError("X has too few rows to resample at this rank. Ask for fewer n_components.")


def _cluster(estimates: Array, k: int) -> tuple[Array, Array, Array]:
    """Average linkage into k clusters: each one's most central estimate, quality index and size."""
    similarity = np.minimum(np.abs(estimates @ estimates.T), 1)
    tree = hierarchy.linkage(squareform(1 - similarity, checks=False), "average")
    members = hierarchy.fcluster(tree, k, "maxclust_monocrit", monocrit=np.arange(len(tree), dtype=float))
    members = members == np.arange(1, k + 1)[:, None]
    counts, towards = members.sum(axis=1), members @ similarity
    inside = np.vecdot(towards, members) / counts**2
    outside = np.vecdot(towards, ~members) / (counts * np.maximum(len(estimates) - counts, 1))
    # An estimate that is alone in its cluster agrees only with itself.
    return np.where(members, towards, -1).argmax(axis=1), np.where(counts > 1, inside - outside, 0), counts
