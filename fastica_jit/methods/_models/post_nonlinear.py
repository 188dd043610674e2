"""Post-nonlinear ICA by maximum likelihood (Taleb and Jutten, 1999).

Making each channel Gaussian roughly undoes its distortion (Ziehe, Kawanabe, Harmeling and Muller, 2003).
A piecewise linear correction, the unmixing and the sources' scores are then fitted together.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import minimize
from scipy.special import ndtri

from ..._api.plan import solver_for
from ..._backends.mapping import ColumnMap, Columns
from ..._backends.opening import opened, opened_real
from ..._core import checks
from ..._core.block import Block
from ..._core.grid import Table
from ..._core.labels import component_names
from ..._core.types import Array, Data, Seed
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import find_outliers, prepare
from ..._prepare.spread import measure_columns
from ..._result import ICAResult
from ..._result.archive import Saveable
from ..._result.report import Method, assemble, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.driver import Course, Driver
from ..._solvers.scores import fit_scores
from ..._solvers.solution import Solution
from .rows import as_samples, spread_rows

MOST_COLUMNS = 16
MOST_ROWS = 20_000
ROWS_PER_COLUMN = 50
BYTES_PER_NUMBER = 192
TOL, MAX_ITER = 1e-8, 1000
QUANTILES = 513
KNOTS = np.linspace(-3.5, 3.5, 22)
SMOOTHNESS = 5.0
"""In samples' worth of likelihood, per squared change of the log slope between pieces."""
POST_NONLINEAR = Method("post_nonlinear_ica")
SCHEDULE = 2, 2, 3, 3, 3, 4, 4, 4
"""How many widths the scores may use in each round. Sharp scores too early would freeze the fit."""
STEPS_PER_ROUND = 25, 400
"""The least and the most. Between them, four for each unit of the mixture's condition number."""


@dataclass(frozen=True, eq=False)
class PostNonlinearResult(Saveable):
    """The answer of `post_nonlinear_ica`.

    Attributes
    ----------
    observed, undistorted : tuples of p increasing ndarrays
        Channel j's distortion is undone by the straight lines through these points, continued at both ends.
    linear : ICAResult
        The ICA of the undistorted channels. Its `outliers` are the rows of X that the fit left out.
    """

    observed: tuple[Array, ...]
    undistorted: tuple[Array, ...]
    linear: ICAResult
    columns: tuple[Any, ...] | None
    dimension: str | None = None

    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """The sources (n, p) of any rows X (n, p)."""
        p, k = self.linear.mixing.shape
        separate = ColumnMap(
            lambda _: self._separate, Columns(p, self.columns), Columns(k, component_names(k))
        )
        return separate(X, out, workers, memory)

    def inverse_transform(self, S: Data) -> Data:
        """Sources (n, p) mixed and distorted again."""
        p, k = self.linear.mixing.shape
        channels = Columns.of_channels(p, self.columns, self.dimension)
        return ColumnMap(lambda _: self._mix, Columns.of_sources(k), channels)(S, name="S")

    def _mix(self, block: Block) -> Any:
        mixtures = block.to_host(block.rows) @ self.linear.mixing.T + self.linear.mean
        return block.put(_through(mixtures, self.undistorted, self.observed))

    def _separate(self, block: Block) -> Any:
        mixtures = _through(block.to_host(block.rows), self.observed, self.undistorted)
        return block.put((mixtures - self.linear.mean) @ self.linear.unmixing.T)


def post_nonlinear_ica(
    X: Data,
    n_components: int | None = None,
    *,
    screen: bool = True,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> PostNonlinearResult:
    """Separate x_i = f_i((A s)_i), where each sensor has its own unknown, monotone distortion f_i.

    The sources can be identified up to order, sign and scale, and each f_i up to an affine map,
    provided that every channel mixes at least two sources. A source that has a channel to itself is
    found only up to a monotone function. Clipped values, and general nonlinear mixtures, cannot be
    undone. At most 16 columns. The model is fitted on at most 20,000 rows, drawn at random.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, optional
        It must equal p.
    screen, rng, workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    PostNonlinearResult

    Examples
    --------
    >>> import numpy as np
    >>> S = np.random.default_rng(0).uniform(-1, 1, size=(3000, 2))
    >>> X = np.exp(2 * S @ [[1, 0.6], [-0.5, 1]])
    >>> found = post_nonlinear_ica(X).transform(X)
    >>> np.abs(np.corrcoef(S.T, found.T)[:2, 2:]).max(axis=1) > 0.98
    array([ True,  True])
    """
    generator = checks.generator(rng)
    with opened_real(X, Runtime(workers, memory, progress)) as recording:
        p = recording.width
        checks.within_limit(
            "post_nonlinear_ica", "columns", p, MOST_COLUMNS, "Select fewer: PCA would mix the distortions."
        )
        if n_components not in (None, p) or p < 2:
            raise ValueError(
                f"post_nonlinear_ica needs as many sources as columns, and two or more; X has {p}."
            )
        n_bytes = BYTES_PER_NUMBER * min(recording.n_rows, MOST_ROWS) * p
        recording.runtime.budget.reserve(n_bytes, "post_nonlinear_ica, which fits its model in memory,")
        deviation = measure_columns(recording).deviation
        if not deviation.all():
            raise ValueError(f"In X, {recording.column_name(int(deviation.argmin()))} is constant. Drop it.")
        outliers = find_outliers(recording, None, screen)
        rows = spread_rows(recording.without(outliers), MOST_ROWS, generator)
        if len(rows) < ROWS_PER_COLUMN * p:
            raise ValueError(f"X has {len(rows)} rows: too few samples to fit {p} distortions.")
        observed, normal = zip(*map(_normal_scores, rows.T))
        if min(map(len, observed)) < 2:
            raise ValueError("A column of X is constant in nearly all rows. Drop it.")
        gaussian = _through(rows, observed, normal)
        runtime = recording.runtime
        rough = assemble(*_separate(gaussian, generator, runtime), POST_NONLINEAR)
        heights = _fit_correction(gaussian, rough.unmixing, runtime)
        undistorted = tuple(_line(t, KNOTS, height) for t, height in zip(normal, heights))
        linear = report(*_separate(_through(rows, observed, undistorted), generator, runtime), POST_NONLINEAR)
    linear = replace(linear, outliers=outliers)
    return PostNonlinearResult(observed, undistorted, linear, recording.names, recording.dimension)


def _separate(
    rows: Array, generator: np.random.Generator, runtime: Runtime
) -> tuple[Prepared, Solution, Course]:
    driver = Driver(TOL, MAX_ITER)
    with opened(rows, runtime.inner()) as recording:
        prepared = prepare(recording, rows.shape[1], screen=False)
        solution = solver_for(fun="adaptive").solve(
            prepared.samples, prepared.axes.random_start(generator), driver
        )
    return prepared, solution, driver.course


def _normal_scores(x: Array) -> tuple[Array, Array]:
    """Values and their places on the normal scale, along a smooth curve through the quantiles at the knots.

    The correction could not undo the sampling noise of finer quantiles, which would bury a weak source.
    """
    values, counts = np.unique(x, return_counts=True)
    normal = ndtri((np.cumsum(counts) - counts / 2) / len(x))
    if len(values) < 2:
        return values, normal
    kept = np.unique([0, *np.searchsorted(normal[:-1], KNOTS), len(values) - 1])
    places = np.linspace(normal[0], normal[-1], QUANTILES)
    observed, first = np.unique(PchipInterpolator(normal[kept], values[kept])(places), return_index=True)
    return observed, places[first]


def _line(x: Array, xs: Array, ys: Array) -> Array:
    """Linear interpolation, continued beyond each end at the mean slope of the outer quarter."""
    inner = max(1, len(xs) // 4)
    below = (ys[0] - ys[inner]) / (xs[0] - xs[inner])
    above = (ys[-1] - ys[-1 - inner]) / (xs[-1] - xs[-1 - inner])
    return np.interp(x, xs, ys) + below * np.minimum(x - xs[0], 0) + above * np.maximum(x - xs[-1], 0)


def _through(rows: Array, xs: tuple[Array, ...], ys: tuple[Array, ...]) -> Array:
    return np.column_stack([_line(*each) for each in zip(rows.T.astype(np.float64), xs, ys)])


class _Likelihood:
    """Of Gaussianised rows, as a function of the correction's log slopes, the unmixing and an offset."""

    def __init__(self, gaussian: Array) -> None:
        self.n, self.p = gaussian.shape
        self.step = KNOTS[1] - KNOTS[0]
        pieces = len(KNOTS) - 1
        piece = np.clip((gaussian.T - KNOTS[0]) // self.step, 0, pieces - 1).astype(int)
        self.along = gaussian.T - KNOTS[piece]
        self.piece = piece + pieces * np.arange(self.p)[:, None]
        self.share = self._by_piece(np.ones_like(self.along))
        # Evens out the curvature between the middle and the tails.
        self.unit = 1 / np.sqrt(self.share + 0.002)
        # The unmixing is a multiple of this, which evens out the curvature between strong and weak sources.
        self.frame = np.eye(self.p)

    def _by_piece(self, values: Array) -> Array:
        sums = np.bincount(self.piece.ravel(), values.ravel(), self.p * (len(KNOTS) - 1))
        return sums.reshape(self.p, -1) / self.n

    def heights(self, log_slopes: Array) -> Array:
        """The correction at the knots, 0 in the middle."""
        heights = np.cumsum(np.pad(np.exp(log_slopes), ((0, 0), (1, 0))), axis=1) * self.step
        return heights - heights[:, [len(KNOTS) // 2]]

    def mixtures(self, log_slopes: Array) -> Array:
        starts = self.heights(log_slopes)[:, :-1].ravel()[self.piece]
        slopes = np.exp(log_slopes).ravel()[self.piece]
        return starts + slopes * self.along

    def unpack(self, parameters: Array) -> tuple[Array, Array, Array]:
        scaled, w, offset = np.split(parameters.reshape(self.p, -1), [-self.p - 1, -1], axis=1)
        return scaled * self.unit, w @ self.frame, offset

    def loss(self, parameters: Array, scores: Table) -> tuple[float, Array]:
        log_slopes, w, offset = self.unpack(parameters)
        u = self.mixtures(log_slopes)
        g, _, value = scores.terms(np, w @ u + offset)
        kinks = np.diff(log_slopes)
        back = w.T @ g
        roughness = SMOOTHNESS / self.n
        loss = (
            value.sum() / self.n
            - np.linalg.slogdet(w)[1]
            - np.vdot(self.share, log_slopes)
            + roughness * np.vdot(kinks, kinks)
        )
        # A piece's slope moves its own rows in part, and all rows beyond it, seen from the middle, in full.
        totals = self._by_piece(back)
        is_above_middle = np.arange(totals.shape[1]) >= len(KNOTS) // 2
        beyond = totals.sum(axis=1, keepdims=True) * is_above_middle - totals.cumsum(axis=1)
        by_slopes = np.exp(log_slopes) * (self._by_piece(back * self.along) + self.step * beyond) - self.share
        by_slopes -= 2 * roughness * np.diff(kinks, prepend=0, append=0)
        by_w = (g @ u.T / self.n - np.linalg.inv(w).T) @ self.frame.T
        return loss, np.hstack([by_slopes * self.unit, by_w, g.mean(axis=1, keepdims=True)]).ravel()


def _fit_correction(gaussian: Array, w: Array, runtime: Runtime) -> Array:
    model = _Likelihood(gaussian)
    log_slopes = np.zeros_like(model.share)
    limits = np.hstack([6 / model.unit, np.full((model.p, model.p + 1), np.inf)]).ravel()
    bounds = np.column_stack([-limits, limits])
    for n_widths in SCHEDULE:
        y = w @ model.mixtures(log_slopes)
        mean, spread = y.mean(axis=1, keepdims=True), y.std(axis=1, keepdims=True)
        sources = as_samples(((y - mean) / spread).T, runtime)
        scores = fit_scores(sources, np.eye(model.p), n_widths)
        model.frame = w / spread
        start = np.hstack([log_slopes / model.unit, np.eye(model.p), -mean / spread]).ravel()
        steps = int(np.clip(4 * np.linalg.cond(model.frame), *STEPS_PER_ROUND))
        found = minimize(model.loss, start, (scores,), jac=True, bounds=bounds, options={"maxiter": steps})
        log_slopes, w, _ = model.unpack(found.x)
    return model.heights(log_slopes)
