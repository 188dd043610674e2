"""Icasso (Himberg, Hyvarinen and Esposito, 2004)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform

from .._api.plan import method_for, second_looks_for, solver_for
from .._backends.arrays import ArrayRecording
from .._backends.opening import opened_real
from .._backends.own_contrast import taking_numpy_too
from .._backends.tiles import BOOTSTRAP_TILES
from .._contrasts import Fun
from .._core import checks
from .._core.linalg import gram_schmidt, unit_rows
from .._core.types import Algorithm, Array, Components, Data, Seed, Sign
from .._kernels.layout import TILE
from .._kernels.small.maps import RANDOM
from .._prepare.prepared import Prepared
from .._prepare.preparing import BYTES_PER_DRAWN_ROW, precision_for, prepare
from .._result import ICAResult
from .._result.archive import Saveable
from .._result.report import Method, assemble, caution
from .._result.stacked import whitening_at
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._small.attempt import Recipe, Stack, is_small, recipe_for, stack_size
from .._small.doubts import RESTART
from .._small.tried import Tried
from .._solvers.densities import shape_significance
from .._solvers.driver import Course, Driver
from .._solvers.solution import Solution
from .._solvers.stages import Solver
from .._solvers.subsamples import rewhitened

DRAWS = 20
"""Tries at a bootstrap sample that has the full rank."""
FULL_RANK = 1e-6
"""The least ratio of its variances: float32's rounding is not far below."""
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
        Also resample the rows for each run; from 25,600 rows on, in blocks of 512. This needs the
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
    caution(found.result, moving, icasso.method)
    return found


@dataclass(frozen=True)
class Icasso:
    """The checked options."""

    runs: int
    bootstrap: bool
    tol: float
    max_iter: int
    solver: Solver
    recipe: Recipe | None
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
        looks = second_looks_for(fun)
        recipe = recipe_for(None, solver.contrast, tol, algorithm, looks, screen=False, has_units=False)
        method = Method(f"icasso {method_for(algorithm, solver.contrast).name}", sign=sign)
        return cls(runs, bootstrap, tol, max_iter, solver, recipe, method, checks.generator(rng))

    @property
    def precision(self) -> type:
        return precision_for(self.tol, self.solver.contrast)

    def assess(self, prepared: Prepared) -> tuple[Stability, Array]:
        """Also gives the components that have not converged."""
        recording, k = prepared.recording, len(prepared.axes.matrix)
        runtime = recording.runtime
        n_copied = min(recording.n_rows, BOOTSTRAP_TILES * TILE) if self.bootstrap else 0
        n_bytes = BYTES_PER_SIMILARITY * (self.runs * k) ** 2 + n_copied * (8 * k + BYTES_PER_DRAWN_ROW)
        runtime.budget.reserve(n_bytes, f"Clustering {self.runs:,} runs of {k} components")
        prepared = prepared.within_budget()
        drivers = [Driver(self.tol, self.max_iter, progress=runtime.progress) for _ in range(self.runs)]
        solutions = self._solutions(prepared, drivers)
        estimates = np.vstack([each.w for each in solutions])
        central, quality, counts = _cluster(estimates, k)
        best_first = np.argsort(-quality, kind="stable")
        w = gram_schmidt(estimates[central[best_first]])
        unsettled = np.concatenate([each.unsettled for each in solutions])[central[best_first]]
        significance = shape_significance(prepared.samples, w)  # as the rows are: repeats look less Gaussian
        result = assemble(prepared, Solution(w, unsettled, significance), _all_together(drivers), self.method)
        order = best_first[np.argsort(result.extraction_order)]
        return Stability(result, quality[order], counts[order]), result.extraction_order[unsettled]

    def _solutions(self, prepared: Prepared, drivers: list[Driver]) -> list[Solution]:
        run = _run_on_a_resample if self.bootstrap else _run
        quick: Iterable[Solution | None] = [None] * self.runs
        if self.recipe and is_small(prepared.recording.runtime, prepared.samples.n, prepared.samples.width):
            quick = _run_quickly(self.recipe, prepared, self.bootstrap, self.generator, drivers)
        return [
            found or run(self.solver, prepared, self.generator, driver)
            for found, driver in zip(quick, drivers)
        ]


def _run_quickly(
    recipe: Recipe, prepared: Prepared, bootstrap: bool, generator: np.random.Generator, drivers: list[Driver]
) -> Iterator[Solution | None]:
    """Small data is fitted in stacks. None is for a sample that may lack the full rank."""
    runtime = prepared.recording.runtime
    white = prepared.white(np.arange(prepared.recording.n_rows))
    n, k = white.shape
    at_once = stack_size(n, k)
    for first in range(0, len(drivers), at_once):
        some = drivers[first : first + at_once]
        rows = np.broadcast_to(white, (len(some), n, k))
        if bootstrap:
            rows = white.take(generator.integers(n, size=(len(some), n)), axis=0)
        stack = Stack.like(ArrayRecording(white, runtime), rows, np.full(len(some), n))
        tried = Tried.on(stack, generator.standard_normal((len(some), k, k)), RANDOM, recipe, some[0])
        runtime.progress.count(round(tried.fits.n_passes.sum() * n))
        for index, driver in enumerate(some):
            if tried.verdicts[index] == RESTART:
                yield None
                continue
            axes = whitening_at(tried.fits, index, None)
            own = Prepared(ArrayRecording(rows[index], runtime), axes, np.float32)
            solution = tried.finish(index, own, driver)
            yield replace(solution, w=unit_rows(solution.w @ axes.matrix))


def _run(solver: Solver, prepared: Prepared, generator: np.random.Generator, driver: Driver) -> Solution:
    return solver.solve(prepared.samples, prepared.axes.random_start(generator), driver)


def _run_on_a_resample(
    solver: Solver, prepared: Prepared, generator: np.random.Generator, driver: Driver
) -> Solution:
    """The answer is in the coordinates of the prepared samples."""
    for _ in range(DRAWS):
        drawn = prepared.samples.resample(generator)
        if drawn is None:
            raise ValueError("The bootstrap needs the whitened data in memory. Pass bootstrap=False.")
        if white := rewhitened(drawn, FULL_RANK):
            solution = solver.solve(white, prepared.axes.random_start(generator), driver)
            return replace(solution, w=unit_rows(solution.w @ white.basis))
    raise ValueError("X has too few rows to resample at this rank. Ask for fewer n_components.")


def _all_together(drivers: list[Driver]) -> Course:
    history = np.concatenate([driver.course.history for driver in drivers])
    return Course(max(driver.n_iter for driver in drivers), history, was_stopped=False)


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
