"""More sources than channels, by independent factor analysis with sparse sources (Attias, 1999).

Each source is either quiet or active, and Gaussian in both states. Given all k states a sample is
Gaussian too, so the likelihood and the sources' posterior are exact sums over 2^k cases.
"""

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from .. import _checks
from .._backends.output import map_rows
from .._backends.runtime import Memory
from .._fit import opened, warn
from .._linalg import leading_signs, unit_rows
from .._passes import Block
from .._solvers.whitening import principal_axes
from .._types import Array, Data, Seed
from ._shared import spread_rows, within_limit

MOST_SOURCES = 10
MOST_ROWS = 20_000
RESTARTS = 12
CHUNK = 2**17
"""Rows times cases that are worked on at once."""


@dataclass(frozen=True, eq=False)
class OvercompleteResult:
    """The answer of `overcomplete_ica`.

    Attributes
    ----------
    mixing : ndarray of shape (p, k)
        For sources of unit variance, largest first.
    mean : ndarray of shape (p,)
        Where the data lies when all sources are silent.
    activity : ndarray of shape (k,)
        The share of the time that each source is active.
    quiet_ratio : ndarray of shape (k,)
        Its variance when quiet, over that when active.
    converged : bool
    """

    mixing: Array
    mean: Array
    activity: Array
    quiet_ratio: Array
    converged: bool
    columns: tuple[Any, ...] | None
    _sphering: Array

    def transform(
        self, X: Data, out: Data = None, *, workers: int | None = None, memory: Memory = None
    ) -> Data:
        """The sources (n, k) of X (n, p): their mean under the sparse model. They mix back to X exactly."""
        names = [f"ic{i}" for i in range(len(self.activity))]
        labels = self.columns, names
        return map_rows(
            X, lambda _: self._recover, self.mixing.shape, labels, out=out, workers=workers, memory=memory
        )

    def inverse_transform(self, S: Any) -> Any:
        """Sources (n, k) mixed back into channels (n, p)."""
        return S @ self.mixing.T + self.mean

    def _recover(self, block: Block) -> Any:
        power = self.activity + (1 - self.activity) * self.quiet_ratio
        columns = self._sphering @ self.mixing / np.sqrt(power)
        model = _Model.of(columns, np.log(self.activity / (1 - self.activity)), np.log(self.quiet_ratio))
        gains = (model.variances[:, :, None] * (columns.T @ model.precisions)).reshape(
            len(model.variances), -1
        )
        sources = []
        for z in model.chunks((block.to_host(block.rows) - self.mean) @ self._sphering.T):
            gain = (model.posterior(z)[1] @ gains).reshape(len(z), len(power), -1)
            sources.append(np.vecdot(gain, z[:, None]) / np.sqrt(power))
        return block.put(np.concatenate(sources))


def overcomplete_ica(
    X: Data,
    n_components: int,
    *,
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
    max_iter, rng, workers, memory, progress : optional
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
    k, generator = _checks.count("n_components", n_components), _checks.generator(rng)
    max_iter = _checks.count("max_iter", max_iter)
    within_limit("overcomplete_ica", "sources", k, MOST_SOURCES, "Its work doubles with each.")
    with opened(X, workers, memory, progress) as source:
        axes = principal_axes(source)
        if not 2 <= axes.rank <= k:
            advice = (
                "One channel shows no directions." if axes.rank < 2 else "With fewer sources, use fastica."
            )
            raise ValueError(
                f"overcomplete_ica needs a rank from 2 to n_components={k}, not {axes.rank}. {advice}"
            )
        rows = spread_rows(source, MOST_ROWS, generator)
        if len(rows) < 20 * k:
            raise ValueError(f"X has {len(rows)} rows: too few samples for {k} sources.")
        centre = np.median(
            (rows - axes.mean) @ axes.matrix.T, axis=0
        )  # silence, which the mean misses by chance
        z = (rows - axes.mean) @ axes.matrix.T - centre
        lines = max((_fit_lines(z, k, generator) for _ in range(RESTARTS)), key=lambda fit: fit[0])[1]
        start = np.r_[lines.T.ravel() * (3 * axes.rank / k) ** 0.5, np.full(k, -1.0), np.full(k, -3.0)]
        bounds = [(None, None)] * lines.size + [(-8, 3)] * k + [(-10, -1)] * k
        found = minimize(
            _loss, start, (z,), jac=True, bounds=bounds, options={"maxiter": max_iter, "ftol": 1e-8}
        )
    if not (converged := found.status != 1):
        warn(f"overcomplete_ica did not converge in {max_iter} steps. Raise max_iter.")
    columns, odds, log_ratio = _unpack(found.x, axes.rank)
    activity, ratio = expit(odds), np.exp(log_ratio)
    mixing = axes.inverse @ columns * np.sqrt(activity + (1 - activity) * ratio)
    order, mean = np.argsort(-axes.shares(mixing)), axes.mean + axes.inverse @ centre
    mixing = (mixing * leading_signs(mixing))[:, order]
    return OvercompleteResult(
        mixing, mean, activity[order], ratio[order], converged, source.names, axes.matrix
    )


def _fit_lines(z: Array, k: int, generator: np.random.Generator) -> tuple[float, Array]:
    """k-means for lines through the origin, on the louder rows: how well they fit, and the lines."""
    lengths = np.linalg.norm(z, axis=1)
    loud = unit_rows(z[np.argsort(-lengths)[: min(max(len(z) // 5, 10 * k), np.count_nonzero(lengths))]])
    lines = loud[generator.integers(len(loud), size=1)]
    for _ in range(k - 1):
        distance = np.abs(1 - ((loud @ lines.T) ** 2).max(axis=1)) + 1e-12
        lines = np.vstack([lines, loud[generator.choice(len(loud), p=distance / distance.sum())]])
    for _ in range(30):
        cosines = loud @ lines.T
        # The odd power favours rows that lie on a line over those where several sources are active.
        pull = np.where(np.abs(cosines) == np.abs(cosines).max(axis=1, keepdims=True), cosines**15, 0)
        lines = unit_rows(pull.T @ loud + 1e-9 * lines)
    return float(np.sum(np.abs(loud @ lines.T).max(axis=1) ** 16)), lines


@functools.cache
def _cases(k: int) -> Array:
    """(2^k, k): which sources are active."""
    return np.arange(2**k)[:, None] >> np.arange(k) & 1


class _Model(NamedTuple):
    """For each case: the sources' variances, the samples' precision matrix, and the log of its weight."""

    variances: Array
    precisions: Array
    log_weights: Array

    @classmethod
    def of(cls, columns: Array, odds: Array, log_ratio: Array) -> "_Model":
        active = _cases(len(odds))
        variances = np.exp((1 - active) * log_ratio)
        covariances = (columns * variances[:, None, :]) @ columns.T
        log_prior = active @ log_expit(odds) + (1 - active) @ log_expit(-odds)
        return cls(variances, np.linalg.inv(covariances), log_prior - np.linalg.slogdet(covariances)[1] / 2)

    def chunks(self, z: Array) -> list[Array]:
        return np.array_split(z, -(-len(z) * len(self.variances) // CHUNK))

    def posterior(self, z: Array) -> tuple[float, Array, Array]:
        """The rows' log likelihood, each case's probability for each row, and the rows' outer products."""
        products = (z[:, :, None] * z[:, None, :]).reshape(len(z), -1)
        logs = self.log_weights - products @ self.precisions.reshape(len(self.variances), -1).T / 2
        top = logs.max(axis=1, keepdims=True)
        weights = np.exp(np.maximum(logs - top, -100))
        total = weights.sum(axis=1, keepdims=True)
        return np.sum(top + np.log(total)), weights / total, products


def _unpack(parameters: Array, rank: int) -> tuple[Array, Array, Array]:
    table = parameters.reshape(rank + 2, -1)
    return table[:rank], table[rank], table[rank + 1]


def _loss(parameters: Array, z: Array) -> tuple[float, Array]:
    columns, odds, log_ratio = _unpack(parameters, z.shape[1])
    model, active = _Model.of(columns, odds, log_ratio), _cases(len(odds))
    likelihood, counts, scatter = 0.0, np.zeros(len(active)), np.zeros_like(model.precisions)
    for chunk in model.chunks(z):
        value, weights, products = model.posterior(chunk)
        likelihood, counts = likelihood + value, counts + weights.sum(axis=0)
        scatter += (weights.T @ products).reshape(scatter.shape)
    # The derivative by each case's covariance, carried on to the parameters.
    pull = (
        model.precisions @ scatter @ model.precisions - counts[:, None, None] * model.precisions
    ) @ columns
    by_columns = (pull * model.variances[:, None, :]).sum(axis=0)
    by_ratio = ((pull * columns).sum(axis=1) * model.variances * (1 - active)).sum(axis=0) / 2
    gradient = np.r_[by_columns.ravel(), counts @ (active - expit(odds)), by_ratio]
    return -likelihood / len(z), -gradient / len(z)
