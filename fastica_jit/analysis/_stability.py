"""Icasso (Himberg, Hyvarinen and Esposito, 2004)."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._api.plan import method_for, solver_for
from .._backends.opening import opened_real
from .._backends.own_contrast import taking_numpy_too
from .._backends.tiles import BOOTSTRAP_TILES
from .._contrasts import Fun
from .._core import checks
from .._core.linalg import gram_schmidt
from .._core.types import Algorithm, Array, Components, Data, Seed, Sign
from .._kernels.layout import TILE
from .._prepare.prepared import Prepared
from .._prepare.preparing import BYTES_PER_DRAWN_ROW, precision_for, prepare
from .._result import ICAResult
from .._result.archive import Saveable
from .._result.report import Finished, Method, assemble, with_warnings
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.densities import shape_significance
from .._solvers.driver import Course, Driver
from .._solvers.solution import Solution
from ._runs import Runs

BYTES_PER_SIMILARITY = 32


@dataclass(frozen=True, eq=False)
class Stability(Saveable):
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
    RELIABLE: ClassVar[float] = 0.8
    """The usual bar for the quality index."""

    @property
    def reliable(self) -> Array:
        """Which components have a quality of at least 0.8, and are not Gaussian."""
        return (self.quality >= self.RELIABLE) & ~self.result.gaussian


def stability(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    runs: int = 20,
    bootstrap: bool = True,
    algorithm: Algorithm = "symmetric",
    fun: Fun = "auto",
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
        Also resample the rows for each run; from about 25,000 rows on, in blocks of 512. This needs the
        whitened data to fit in this process's memory.
    screen, sign, algorithm, fun, tol, max_iter, rng, workers, memory, progress : optional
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
    icasso = Icasso.of(X, runs, bootstrap, algorithm, fun, tol, max_iter, sign, rng)
    with opened_real(X, Runtime(workers, memory, progress)) as recording:
        prepared = prepare(recording, n_components, screen, icasso.precision)
        found, moving = icasso.assess(prepared)
    with_warnings(Finished(found.result, moving), False, icasso.method)
    return found


@dataclass(frozen=True)
class Icasso:
    """The checked options."""

    n_runs: int
    runs: Runs
    tol: float
    max_iter: int
    method: Method
    generator: np.random.Generator

    @classmethod
    def of(
        cls,
        X: Data,
        runs: int,
        bootstrap: bool,
        algorithm: Algorithm,
        fun: Fun,
        tol: float,
        max_iter: int,
        sign: Sign,
        rng: Seed,
    ) -> Self:
        runs = checks.count("runs", runs, least=2)
        tol = Driver(tol, max_iter).tol
        solver = solver_for(algorithm, taking_numpy_too(fun, X))
        method = Method(f"icasso {method_for(algorithm, solver.contrast).name}", sign=sign)
        return cls(runs, Runs(solver, bootstrap), tol, max_iter, method, checks.generator(rng))

    @property
    def precision(self) -> type:
        return precision_for(self.tol, self.runs.solver.contrast)

    def assess(self, prepared: Prepared) -> tuple[Stability, Array]:
        """Also gives the components that have not converged."""
        recording, k = prepared.recording, len(prepared.axes.matrix)
        runtime = recording.runtime
        n_copied = min(recording.n_rows, BOOTSTRAP_TILES * TILE) if self.runs.bootstrap else 0
        n_bytes = BYTES_PER_SIMILARITY * (self.n_runs * k) ** 2 + n_copied * (8 * k + BYTES_PER_DRAWN_ROW)
        runtime.budget.reserve(n_bytes, f"Clustering {self.n_runs:,} runs of {k} components")
        prepared = prepared.within_budget()
        drivers = [Driver(self.tol, self.max_iter, progress=runtime.progress) for _ in range(self.n_runs)]
        solutions = self.runs.solve(prepared, self.generator, drivers)
        estimates = np.vstack([each.w for each in solutions])
        central, quality, counts = _cluster(estimates, k)
        best_first = np.argsort(-quality, kind="stable")
        w = gram_schmidt(estimates[central[best_first]])
        unsettled = np.concatenate([each.unsettled for each in solutions])[central[best_first]]
        significance = shape_significance(prepared.samples, w)  # as the rows are: repeats look less Gaussian
        result = assemble(
            prepared,
            Solution(w, unsettled, significance),
            _all_together([each.course for each in solutions]),
            self.method,
        )
        order = best_first[np.argsort(result.extraction_order)]
        return Stability(result, quality[order], counts[order]), result.extraction_order[unsettled]


def _all_together(courses: list[Course]) -> Course:
    history = np.concatenate([course.history for course in courses])
    return Course(max(course.n_iter for course in courses), history, was_stopped=False)


def _cluster(estimates: Array, k: int) -> tuple[Array, Array, Array]:
    """Average linkage into k clusters: each one's most central estimate, quality index and size."""
    similarity = np.minimum(np.abs(estimates @ estimates.T), 1)
    tree = hierarchy.linkage(squareform(1 - similarity, checks=False), "average")
    labels = hierarchy.fcluster(tree, k, "maxclust_monocrit", monocrit=np.arange(len(tree), dtype=float))
    members = labels == np.arange(1, k + 1)[:, None]
    counts = members.sum(axis=1)
    towards = members @ similarity
    inside = np.vecdot(towards, members) / counts**2
    outside = np.vecdot(towards, ~members) / (counts * np.maximum(len(estimates) - counts, 1))
    central = np.where(members, towards, -1).argmax(axis=1)
    quality = np.where(counts > 1, inside - outside, 0)  # an estimate that is alone agrees only with itself
    return central, quality, counts
