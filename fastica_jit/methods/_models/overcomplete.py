"""More sources than channels, by independent factor analysis with sparse sources (Attias, 1999).

Each source is either quiet or active, and Gaussian in both states. Given all k states a sample is
Gaussian too, so the likelihood and the sources' posterior are exact sums over 2^k cases. Only a row's
direction is modelled, because real sparse signals range over decades of loudness.
"""

import functools
import operator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ..._backends.mapping import ColumnMap, Columns
from ..._backends.opening import opened_real
from ..._core import checks
from ..._core.block import Block
from ..._core.labels import component_names
from ..._core.linalg import leading_signs, phases, unit_rows
from ..._core.recording import NO_ROWS
from ..._core.request import Projection
from ..._core.types import Array, Data, Seed, Sign
from ..._prepare.axes import Axes
from ..._prepare.preparing import prepare_up_to
from ..._result.archive import Saveable, storable
from ..._result.report import warn
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from .rows import spread_rows

MOST_SOURCES = 10
MOST_ROWS = 20_000
ROWS_PER_SOURCE = 20
AUDIBLE, LOUD = 0.05, 0.5
"""Lengths of white rows. The direction of a shorter one is that of the mean's own error."""
RESTARTS = 12
SAME_LINE = 0.99
OUT_OF_STEPS = 1
"""The status that SciPy's L-BFGS-B gives for it."""
BYTES_PER_NUMBER = 64
FLOOR = 5e-4
"""The least variance across a line. Without it, exact zeros would pull columns together to thin the lines."""
CHUNK = 2**17
"""Rows times cases that are worked on at once."""


@dataclass(frozen=True, eq=False)
class OvercompleteResult(Saveable):
    """The answer of `overcomplete_ica`.

    Attributes
    ----------
    mixing : ndarray of shape (p, k)
        For sources of unit variance, largest first.
    mean : ndarray of shape (p,)
        Where the data lies when all sources are silent.
    converged : bool
    outliers : ndarray of int
        Rows that the fit left out.
    """

    mixing: Array
    mean: Array
    converged: bool
    columns: tuple[Any, ...] | None
    _recovery: "_Recovery" = field(repr=False)
    outliers: Array
    dimension: str | None = None

    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """The sources (n, k) of X (n, p): their mean under the sparse model. They mix back to X exactly."""
        p, k = self.mixing.shape
        channels, sources = Columns(p, self.columns), Columns(k, component_names(k))
        return ColumnMap(lambda _: self._recover, channels, sources, height=2**k)(X, out, workers, memory)

    def inverse_transform(self, S: Data) -> Data:
        """Sources (n, k) mixed back into channels (n, p)."""
        p, k = self.mixing.shape
        mix = functools.partial(Projection, np.zeros(k), self.mixing, offset=self.mean)
        channels = Columns.of_channels(p, self.columns, self.dimension)
        return ColumnMap(mix, Columns.of_sources(k), channels)(S, name="S")

    @classmethod
    def _migrated(cls, state: dict[str, Any]) -> dict[str, Any]:
        return {"outliers": NO_ROWS.copy()} | state

    def _recover(self, block: Block) -> Any:
        return block.put(self._recovery(block.to_host(block.rows) - self.mean))


def overcomplete_ica(
    X: Data,
    n_components: int,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    max_iter: int = 500,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> OvercompleteResult:
    """Separate more sparse sources than there are channels.

    The mixing can be identified, up to order and sign, if each source is mostly near 0 and no two
    columns are parallel. The sources can be recovered only where fewer of them are active at once
    than there are channels. Sound is sparse in the time-frequency domain, not in time.
    At most 10 sources. The model is fitted on at most 20,000 rows, drawn at random.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int
        At least the rank of X.
    screen, sign, max_iter, rng, workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    OvercompleteResult

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> S = rng.normal(size=(5000, 3)) * (rng.random((5000, 3)) < 0.1)
    >>> X = S @ [[3, 0], [1.5, 1.5], [0, 1]]
    >>> mixing = overcomplete_ica(X, 3).mixing
    >>> np.abs(np.degrees(np.arctan2(mixing[1], mixing[0]))).round()
    array([ 0., 45., 90.])
    """
    k = checks.count("n_components", n_components)
    max_iter = checks.count("max_iter", max_iter)
    checks.sign_suits(sign)
    generator = checks.generator(rng)
    checks.within_limit("overcomplete_ica", "sources", k, MOST_SOURCES, "Its work doubles with each.")
    with opened_real(X, Runtime(workers, memory, progress)) as recording:
        n_numbers = min(recording.n_rows, MOST_ROWS) * (recording.width + k) + 2**k * k * k + CHUNK
        recording.runtime.budget.reserve(BYTES_PER_NUMBER * n_numbers, f"overcomplete_ica with {k} sources")
        prepared = prepare_up_to(recording, None, screen).without_samples()
        axes = prepared.axes
        if not 2 <= axes.rank <= k:
            advice = (
                "One channel shows no directions." if axes.rank < 2 else "With fewer sources, use fastica."
            )
            raise ValueError(
                f"overcomplete_ica needs a rank from 2 to n_components={k}, not {axes.rank}. {advice}"
            )
        rows = spread_rows(prepared.recording, MOST_ROWS, generator)
        if len(rows) < ROWS_PER_SOURCE * k:
            raise ValueError(f"X has {len(rows)} rows: too few samples for {k} sources.")
        # The median finds silence, which the mean misses by chance.
        mean = axes.mean + axes.inverse @ np.median((rows - axes.mean) @ axes.matrix.T, axis=0)
        found = _fit_model((rows - mean) @ axes.matrix.T, k, generator, max_iter)
    converged = found.status != OUT_OF_STEPS
    if not converged:
        warn(f"overcomplete_ica did not converge in {max_iter} steps. Raise max_iter.")
    mixing, recovery = _at_unit_variance(found.x, axes, rows - mean, sign)
    names, dimension = recording.names, recording.dimension
    return OvercompleteResult(mixing, mean, converged, names, recovery, prepared.outliers, dimension)


def _fit_model(z: Array, k: int, generator: np.random.Generator, max_iter: int) -> Any:
    z = z[np.argsort(-np.linalg.norm(z, axis=1))]
    audible, loud = (z[np.linalg.norm(z, axis=1) > level] for level in (AUDIBLE, LOUD))
    # The loudest rows show the directions best, but may not include a faint source.
    starts = [_starting_lines(rows, k, generator) for rows in (loud[: len(z) // 5], audible)]
    best = min((_maximize(audible, lines, max_iter) for lines in starts), key=lambda fit: fit.fun)
    return _reseed(audible, best, generator, max_iter)


def _at_unit_variance(parameters: Array, axes: Axes, centred: Array, sign: Sign) -> tuple[Array, "_Recovery"]:
    """The mixing and its recovery, for sorted and signed sources."""
    columns, odds, log_ratio = _unpack(parameters, axes.rank)
    model = _Model.of(columns, odds, log_ratio)
    weighted = model.variances[:, :, None] * columns.T
    gains = weighted @ np.linalg.inv(columns @ weighted)
    sources = _Recovery(axes.matrix, model, gains)(centred)
    third_moments = ((sources - sources.mean(axis=0)) ** 3).sum(axis=0)
    signs = phases(third_moments) if sign == "skew" else leading_signs(axes.inverse @ columns)
    factors = sources.std(axis=0) * signs
    mixing = axes.inverse @ columns * factors
    order = np.argsort(-axes.shares(mixing))
    return mixing[:, order], _Recovery(axes.matrix, model, (gains / factors[:, None])[:, order])


def _maximize(z: Array, lines: Array, max_iter: int) -> Any:
    k = len(lines)
    start = np.r_[lines.T.ravel(), np.full(k, -1.0), np.full(k, -4.0)]
    bounds = [(None, None)] * lines.size + [(-4, 2)] * k + [(-10, -1)] * k
    return minimize(_loss, start, (z,), jac=True, bounds=bounds, options={"maxiter": max_iter, "ftol": 1e-7})


def _reseed(z: Array, fit: Any, generator: np.random.Generator, max_iter: int) -> Any:
    """The least active column may have been abandoned while a source goes unexplained. Try it elsewhere."""
    columns, odds, _ = _unpack(fit.x, z.shape[1])
    some = z[:: 1 + len(z) // 1000]
    trials = []
    for direction in unit_rows(generator.choice(z, 4 * RESTARTS)):
        trials.append(fit.x.reshape(-1, len(odds)).copy())
        trials[-1][:, odds.argmin()] = np.r_[direction, -1, -6]
    best = min(trials, key=lambda trial: _loss(trial.ravel(), some)[0])
    lines = _unpack(best, z.shape[1])[0].T
    if np.abs(np.vecdot(lines, columns.T)).min() > SAME_LINE:
        return fit
    return min(fit, _maximize(z, lines, max_iter), key=lambda each: each.fun)


def _starting_lines(z: Array, k: int, generator: np.random.Generator) -> Array:
    directions = unit_rows(z[:: 1 + len(z) // 5000])
    fits = [_fit_lines(directions, k, generator) for _ in range(RESTARTS)]
    _, lines = max(fits, key=operator.itemgetter(0))
    return lines


def _fit_lines(z: Array, k: int, generator: np.random.Generator) -> tuple[float, Array]:
    """k-means for lines through the origin, on unit rows: how well they fit, and the lines."""
    lines = z[generator.integers(len(z), size=1)]
    for _ in range(k - 1):
        distance = np.abs(1 - ((z @ lines.T) ** 2).max(axis=1)) + 1e-12
        lines = np.vstack([lines, z[generator.choice(len(z), p=distance / distance.sum())]])
    for _ in range(30):
        cosines = z @ lines.T
        # The odd power favours rows that lie on a line over those where several sources are active.
        pull = np.where(np.abs(cosines) == np.abs(cosines).max(axis=1, keepdims=True), cosines**15, 0)
        lines = unit_rows(pull.T @ z + 1e-9 * lines)
    return float(np.sum(np.abs(z @ lines.T).max(axis=1) ** 16)), lines


@functools.cache
def _cases(k: int) -> Array:
    """(2^k, k): which sources are active."""
    return np.arange(2**k)[:, None] >> np.arange(k) & 1


@storable
class _Model(NamedTuple):
    """For each case: the sources' variances, the samples' precision matrix, and the log of its weight."""

    variances: Array
    precisions: Array
    log_weights: Array

    @classmethod
    def of(cls, columns: Array, odds: Array, log_ratio: Array) -> "_Model":
        active = _cases(len(odds))
        variances = np.exp((1 - active) * log_ratio)
        covariances = (columns * variances[:, None, :]) @ columns.T + FLOOR * np.eye(len(columns))
        log_prior = active @ log_expit(odds) + (1 - active) @ log_expit(-odds)
        return cls(variances, np.linalg.inv(covariances), log_prior - np.linalg.slogdet(covariances)[1] / 2)

    def chunks(self, z: Array) -> list[Array]:
        n_chunks = -(-len(z) * len(self.variances) // CHUNK)
        return np.array_split(z, max(1, n_chunks))

    def posterior(self, z: Array) -> tuple[Array, Array, Array]:
        """Each direction's log likelihood; each case's probability; and z' precision z for each case."""
        distances = _outer(z) @ self.precisions.reshape(len(self.variances), -1).T + 1e-100
        logs = self.log_weights - z.shape[1] / 2 * np.log(distances)
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(logs - top, -100))
        total = weights.sum(axis=1, keepdims=True)
        return (top + np.log(total))[:, 0], weights / total, distances


@storable
class _Recovery(NamedTuple):
    """Each case's least-mean-square map from white rows to sources, weighted by its probability."""

    sphering: Array
    model: _Model
    gains: Array

    def __call__(self, centred: Array) -> Array:
        return np.concatenate([self._sources(z) for z in self.model.chunks(centred @ self.sphering.T)])

    def _sources(self, z: Array) -> Array:
        _, probabilities, _ = self.model.posterior(z)
        return np.vecdot(np.tensordot(probabilities, self.gains, 1), z[:, None])


def _outer(z: Array) -> Array:
    return (z[:, :, None] * z[:, None, :]).reshape(len(z), -1)


def _unpack(parameters: Array, rank: int) -> tuple[Array, Array, Array]:
    """Columns have unit length: a vanishing one would make the likelihood of exact zeros unbounded."""
    table = parameters.reshape(rank + 2, -1)
    return unit_rows(table[:rank].T).T, table[rank], table[rank + 1]


def _loss(parameters: Array, z: Array) -> tuple[float, Array]:
    columns, odds, log_ratio = _unpack(parameters, z.shape[1])
    model = _Model.of(columns, odds, log_ratio)
    active = _cases(len(odds))
    likelihood = 0.0
    counts = np.zeros(len(active))
    scatter = np.zeros_like(model.precisions)
    for chunk in model.chunks(z):
        values, probabilities, distances = model.posterior(chunk)
        loudness = np.linalg.norm(chunk, axis=1)  # loud rows count for more: they hold the signal
        likelihood += float(loudness @ values)
        counts += loudness @ probabilities
        weights = probabilities / distances * (z.shape[1] * loudness[:, None])
        scatter += (weights.T @ _outer(chunk)).reshape(scatter.shape)
    # The derivative by each case's covariance, carried on to the parameters.
    by_covariance = model.precisions @ scatter @ model.precisions - counts[:, None, None] * model.precisions
    pull = by_covariance @ columns
    by_columns = (pull * model.variances[:, None, :]).sum(axis=0)
    lengths = np.linalg.norm(parameters[: columns.size].reshape(columns.shape), axis=0)
    by_columns = (by_columns - columns * (columns * by_columns).sum(axis=0)) / lengths
    by_ratio = ((pull * columns).sum(axis=1) * model.variances * (1 - active)).sum(axis=0) / 2
    gradient = np.r_[by_columns.ravel(), counts @ (active - expit(odds)), by_ratio]
    return -likelihood / counts.sum(), -gradient / counts.sum()
