"""AMICA with one model (Palmer, Kreutz-Delgado and Makeig, 2012)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.linalg

from ..._api.checkpoint import Checkpoint
from ..._api.keeping import run_safely
from ..._backends.labelled import first_column
from ..._backends.mapping import ColumnMap, Columns
from ..._backends.opening import opened_real
from ..._contrasts import LogCosh
from ..._core import checks
from ..._core.block import Block
from ..._core.linalg import unit_rows
from ..._core.recording import NO_ROWS, Recording
from ..._core.request import Projection, Request
from ..._core.samples import Samples
from ..._core.types import Array, Components, Data, Path, Seed, Sign
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import precision_for, prepare
from ..._result import ICAResult
from ..._result.archive import storable
from ..._result.report import Finished, Method, finished, unfinished, with_warnings
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.densities import REFIT_ROWS, shape_significance
from ..._solvers.driver import Callback, Driver
from ..._solvers.stages import rough_default
from ..._solvers.subsamples import LEAST_STRIDE, about
from .mixture_likelihood import STEPS_PER_REFIT, Alternation
from .mixtures import Densities, densities_of, joint_log_density, task_height

MOST_MIXTURES = 16
START_STEPS, START_ROWS_PER_COMPONENT = 84, 1000
"""What each start gets to show its worth."""
CLEAR_LEAD = 2.0
"""In standard errors."""
BYTES_PER_JUDGED_ROW = 48
"""Its number and its likelihood, in pieces and joined."""


@dataclass(frozen=True, eq=False, repr=False)
class AmicaResult(ICAResult):
    """An `ICAResult` with a density for each source.

    Attributes
    ----------
    densities : Densities
        Those of the sources that `transform` gives.
    rejected : ndarray of int
        Rows that were too unlikely to count for the components and their densities. Unlike the
        `outliers`, they do count for the mean, the whitening and the sources' unit variance.
    """

    densities: Densities
    rejected: Array

    def log_likelihood(self, X: Data, *, workers: int | None = None, memory: Memory = None) -> Data:
        """The natural logarithm of the model's density at each row, in X's own units.

        With fewer components than columns, it is the density of the part of the row that they explain,
        within the space that their patterns span.

        Parameters
        ----------
        X : data of shape (n, p)
        workers, memory : optional
            As for `fastica`.

        Returns
        -------
        data of shape (n,)
            Of X's kind.

        Examples
        --------
        >>> import numpy as np
        >>> X = np.random.default_rng(0).laplace(size=(5000, 2))
        >>> print(amica(X).log_likelihood(X).mean().round(1))  # -2 (1 + log 2)
        -3.4
        """
        of_rows = log_density_of(self)
        given = Columns(1, ["log_likelihood"])
        mapping = ColumnMap(
            lambda _: of_rows, self.whitening.channels, given, height=task_height(self.densities)
        )
        return first_column(mapping(X, None, workers, memory))


def amica(
    X: Data,
    n_components: Components = None,
    *,
    n_mixtures: int = 3,
    n_rejections: int = 0,
    rejection_sd: float = 3.0,
    screen: bool = True,
    sign: Sign = "mixing",
    tol: float | None = None,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    checkpoint: Path | None = None,
) -> AmicaResult:
    """Maximum likelihood ICA that also fits each source's density, as a mixture of generalised Gaussians.

    Sources may be peaked, flat, skewed or have several modes, and need not be exactly uncorrelated.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    n_mixtures : int
        The generalised Gaussians in each density; at most 16.
    n_rejections : int
        How often to leave out the least likely rows, and refit. 5 is usual for EEG.
    rejection_sd : float
        Each time, those go whose log likelihood is so many standard deviations below the mean of the
        rows that are left. At least 1.
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback, checkpoint : optional
        As for `fastica`.

    Returns
    -------
    AmicaResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).exponential(size=(5000, 3))
    >>> result = amica(X)
    >>> fastica_jit.amari_distance(result.unmixing, np.eye(3)) < 0.005
    True
    >>> result.densities.weights.shape
    (3, 3)
    """
    generator = checks.generator(rng)
    n_mixtures = checked_parts(n_mixtures)
    n_rejections = checks.count("n_rejections", n_rejections, least=0)
    if checks.non_negative("rejection_sd", rejection_sd) < 1:
        raise ValueError(f"rejection_sd={rejection_sd} would reject most rows. It must be at least 1.")
    method = Method("amica", sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    precision = precision_for(driver.tol, LogCosh())
    preparation = functools.partial(prepare, n_components=n_components, screen=screen, precision=precision)
    fit = _Amica(preparation, generator, n_mixtures, n_rejections, rejection_sd, method)
    options = {"n_components": n_components, "screen": screen, "sign": sign, "tol": tol, "rng": rng}
    options |= {"n_mixtures": n_mixtures, "n_rejections": n_rejections, "rejection_sd": rejection_sd}
    file = Checkpoint.at(checkpoint, "amica", **options)
    with opened_real(X, runtime) as recording:
        if n_rejections:
            runtime.budget.reserve(BYTES_PER_JUDGED_ROW * recording.n_rows, "Rejecting unlikely rows")
        result = with_warnings(run_safely(fit, recording, driver, file), driver.was_stopped, method)
    return cast(AmicaResult, result)


def checked_parts(n_mixtures: int) -> int:
    n_parts = checks.count("n_mixtures", n_mixtures)
    checks.within_limit("amica", "parts in a mixture", n_parts, MOST_MIXTURES, "Lower n_mixtures.")
    return n_parts


def starting_rows(samples: Samples, n_models: int = 1) -> Samples:
    """A subsample, if the data is long."""
    n_rows = max(REFIT_ROWS, START_ROWS_PER_COMPONENT * samples.width) * n_models
    return about(samples, n_rows) if samples.n >= LEAST_STRIDE * n_rows else samples


@storable
class AmicaState(NamedTuple):
    rivals: list[Alternation]
    """One for each start, until the better is known."""
    rejected: Array
    n_rejections: int
    """Rounds so far."""


@dataclass
class _Amica:
    prepare: Callable[[Recording], Prepared]
    generator: np.random.Generator
    n_mixtures: int
    n_rejections: int
    rejection_sd: float
    method: Method
    latest: AmicaState | None = None

    def solve(self, prepared: Prepared, driver: Driver, state: AmicaState | None) -> Finished:
        self.latest = state
        if state is None or len(state.rivals) > 1:
            state = self._with_the_better_start(prepared, driver)
        fit, rest = state.rivals[0], _without(prepared, state.rejected)
        while state.n_rejections < self.n_rejections and driver.may_go_on:
            rejected = np.union1d(state.rejected, _unlikely_rows(fit, rest.samples, self.rejection_sd))
            self.latest = state = AmicaState([fit], rejected, state.n_rejections + 1)
            rest = _without(prepared, rejected)
            fit.approach(rest.samples, driver, STEPS_PER_REFIT)
        solution = fit.converge(rest.samples, driver)
        del rest
        w = unit_rows(solution.w)
        solution = replace(solution, w=w, significance=shape_significance(prepared.samples, w))
        result, moving = finished(prepared, solution, driver.course, self.method)
        return Finished(with_densities(result, fit, state.rejected), moving)

    def state(self, driver: Driver) -> AmicaState | None:
        return self.latest

    def estimate(self, prepared: Prepared, driver: Driver, state: AmicaState) -> AmicaResult:
        fit = state.rivals[0]
        result = unfinished(prepared, unit_rows(fit.w), driver.course, self.method)
        return with_densities(result, fit, state.rejected)

    def _with_the_better_start(self, prepared: Prepared, driver: Driver) -> AmicaState:
        """Real data has many optima. FastICA leads past the false ones of flat and multimodal sources; and
        from the sphered channels, the published start, EEG often reaches a higher one."""
        samples, axes = starting_rows(prepared.samples), prepared.axes
        if self.latest is None:
            starts = (
                unit_rows(rough_default(samples, axes.random_start(self.generator)).w),
                axes.sphering_start(),
            )
            rivals = [Alternation.starting_at(w, samples, self.n_mixtures) for w in starts]
            self.latest = AmicaState(rivals, NO_ROWS.copy(), 0)
        by_fastica, by_sphering = self.latest.rivals
        for fit in by_fastica, by_sphering:  # half of the steps are kept for the finish
            fit.approach(samples, driver, min(START_STEPS, driver.max_iter // 4) - fit.n_steps)
        if driver.was_stopped:
            return self.latest
        lead = samples.n * (by_sphering.likelihood(samples) - by_fastica.likelihood(samples))
        chance = by_fastica.mixtures.parameters.size**0.5  # fitting noise gains half a chi-squared variable
        self.latest = self.latest._replace(rivals=[by_sphering if lead > CLEAR_LEAD * chance else by_fastica])
        return self.latest


def _without(prepared: Prepared, rejected: Array) -> Prepared:
    """On the same axes. The budget has room for the samples of only one of the two."""
    if not len(rejected):
        return prepared
    prepared.drop_samples()
    return replace(prepared, recording=prepared.recording.without(np.union1d(prepared.outliers, rejected)))


def _unlikely_rows(fit: Alternation, samples: Samples, n_deviations: float) -> Array:
    pieces = samples.reduce(_Likelihoods(fit.w, densities_of(fit.mixtures.parameters)))
    rows, likelihoods = map(np.concatenate, zip(*pieces))
    return rows[likelihoods < likelihoods.mean() - n_deviations * likelihoods.std()]


def with_densities(result: ICAResult, fit: Alternation, rejected: Array) -> AmicaResult:
    """Those of the fit, in the result's order, signs and scales."""
    order = np.argsort(result.extraction_order)
    w = fit.w[order]
    factors = np.vecdot(result.w, w) / np.vecdot(w, w)
    densities = densities_of(fit.mixtures.parameters[order], factors)
    return AmicaResult(**vars(result), densities=densities, rejected=rejected)


@dataclass(frozen=True)
class _Likelihoods(Request[list[tuple[Array, Array]]]):
    """The numbers of the rows and their log likelihoods, but for a constant, block by block."""

    w: Array
    densities: Densities

    def evaluate(self, block: Block) -> list[tuple[Array, Array]]:
        sources = block.holding((block.put(self.w) @ block.rows.T).T)
        return [(block.index, block.to_host(joint_log_density(self.densities, sources)).astype(np.float64))]

    @property
    def height(self) -> int:
        return task_height(self.densities)


def log_density_of(model: AmicaResult) -> Callable[[Block], Any]:
    """It gives one column."""
    unmix = Projection(model.mean, model.unmixing)
    return functools.partial(_log_likelihood, unmix, model.densities, _log_volume(model.mixing))


def _log_likelihood(unmix: Projection, densities: Densities, log_volume: float, block: Block) -> Any:
    return joint_log_density(densities, block.holding(unmix(block)))[:, None] - log_volume


def _log_volume(mixing: Array) -> float:
    """That of the patterns' parallelepiped. Sorted rows and pivots keep it exact in any mix of units."""
    by_size = np.argsort(-np.abs(mixing).max(axis=1))
    triangle, _ = scipy.linalg.qr(mixing[by_size], mode="r", pivoting=True)
    return float(np.log(np.abs(triangle.diagonal())).sum())
