"""Boolean OR mixtures (Nguyen and Zheng, 2011), by maximum likelihood.

Give each possible column c a rate, with P(its source is on) = 1 - exp(-rate[c]). Then the chance that
the mixture stays within a set v is exp(-(the rates of all c that do not)), and Moebius inversion gives
the chance of each word. So the likelihood and its gradient for all 2^p columns take O(p 2^p).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize

from .. import _checks
from .._backends.runtime import Memory
from .._fit import opened
from .._types import Array, Data
from ._shared import within_limit
from ._words import bits_of, count_words, look_up

MOST_SOURCES = 32
FEWEST_FLIPS = 1e-7
SUBSETS = np.array([[1.0, 0], [1, 1]])


@dataclass(frozen=True, eq=False)
class BinaryICAResult:
    """The answer of `binary_ica`.

    Attributes
    ----------
    mixing : ndarray of 0 and 1, shape (p, k)
        Which monitors see each source.
    probabilities : ndarray of shape (k,)
        How often each source is on, most often first.
    flip_probability : float
        How often a bit is reported wrongly.
    """

    mixing: Array
    probabilities: Array
    flip_probability: float
    columns: tuple[Any, ...] | None

    def transform(self, X: Data, out: Data = None) -> Data:
        """The most probable sources (n, k) for the rows X (n, p)."""
        p, k = self.mixing.shape
        # For each word, the likeliest sources whose OR it is; then the likeliest word before the flips.
        words, odds = np.arange(2**p), np.log(self.probabilities / (1 - self.probabilities))
        score, chosen = np.where(words, -np.inf, 0.0), np.zeros(2**p, np.int64)
        for source, column in enumerate(self.mixing.T @ (1 << np.arange(p))):
            origins = np.argsort(-score, kind="stable")
            targets, first = np.unique(origins | column, return_index=True)
            gain, via = score[origins[first]] + odds[source], chosen[origins[first]] | 1 << source
            better = gain > score[targets]
            score[targets[better]], chosen[targets[better]] = gain[better], via[better]
        for bit in 1 << np.arange(p):
            flipped = score[words ^ bit] + np.log(self.flip_probability / (1 - self.flip_probability))
            score, chosen = np.maximum(score, flipped), np.where(flipped > score, chosen[words ^ bit], chosen)
        return look_up(X, chosen, k, (self.columns, [f"ic{i}" for i in range(k)]), out)

    def inverse_transform(self, S: Any) -> Array:
        """The OR mixture (n, p) of sources (n, k)."""
        return (np.asarray(S, bool) @ self.mixing.T.astype(bool)).astype(np.uint8)


def binary_ica(
    X: Data,
    n_components: int | None = None,
    *,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> BinaryICAResult:
    """Separate x_i = OR of (a_ij AND s_j), for independent binary sources, with some bits flipped.

    The mixing and the probabilities can be identified up to order, also with more sources than
    monitors, provided that no two columns are equal: those count as one source. A source cannot be
    recovered in a row where others already cover all of its monitors, so dense mixtures of busy
    sources need many rows. At most 16 columns and 32 sources.

    Parameters
    ----------
    X : data of 0 and 1, shape (n, p)
    n_components : int, optional
        By default, as many as the Bayesian information criterion supports.
    workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    BinaryICAResult

    Examples
    --------
    >>> import numpy as np
    >>> S = np.random.default_rng(0).random((5000, 2)) < [0.4, 0.2]
    >>> binary_ica(S @ np.array([[1, 1, 0], [0, 1, 1]]) > 0).mixing.T.tolist()
    [[1, 1, 0], [0, 1, 1]]
    """
    wanted = None if n_components is None else _checks.count("n_components", n_components)
    with opened(X, workers, memory, progress) as source:
        within_limit(
            "binary_ica", "sources", wanted or 0, min(MOST_SOURCES, 2**source.width - 1), "Ask for fewer."
        )
        counts = count_words(source, "binary_ica")
        share, price = (
            counts / counts.sum(),
            np.log(counts.sum()) / 2 / counts.sum() + source.width / counts.sum(),
        )
        fit = _refit(share, np.empty(0, np.int64), np.empty(0), 0.01)
        # Columns are added while any helps. Early guesses that later ones replace are then dropped.
        for _ in range(3 * MOST_SOURCES):
            grown = _grow(share, fit)
            if fit.loss - grown.loss < price and len(fit.columns) >= (wanted or 1):
                break
            fit = grown
            while len(fit.columns) > 1 and (pruned := _prune(share, fit)).loss - fit.loss < price / 4:
                if set(pruned.columns) == set(grown.columns[:-1]):
                    break
                fit = pruned
        while len(fit.columns) > (wanted or 1):
            pruned = _prune(share, fit)
            if not wanted and pruned.loss - fit.loss > price and len(fit.columns) <= MOST_SOURCES:
                break
            fit = pruned
    order = np.argsort(-fit.rates)
    return BinaryICAResult(
        bits_of(fit.columns[order], source.width).T, -np.expm1(-fit.rates[order]), fit.flips, source.names
    )


class _Fit(NamedTuple):
    columns: Array
    rates: Array
    flips: float
    loss: float


def _per_bit(matrix: Array, table: Array) -> Array:
    """Apply a 2 x 2 matrix along each bit of the table's index."""
    for _ in range(len(table).bit_length() - 1):
        table = (table.reshape(2, -1).T @ matrix.T).ravel()
    return table


def _word_chances(rates: Array, flips: float) -> tuple[Array, Array, Array]:
    """The chance of each observed word; the chances of staying within each set; the map between them."""
    within = np.exp(_per_bit(SUBSETS, rates) - rates.sum())
    observe = np.array([[1 - 2 * flips, flips], [2 * flips - 1, 1 - flips]])
    return np.maximum(_per_bit(observe, within), 1e-14), within, observe


def _loss(share: Array, rates: Array, flips: float) -> tuple[float, Array, float]:
    """Minus the mean log likelihood, and its derivatives by all rates and by the chance of a flip."""
    chances, within, observe = _word_chances(rates, flips)
    ratio, words = share / chances, np.arange(len(share))
    pull = _per_bit(observe.T, ratio) * within
    neighbours = sum(chances[words ^ 1 << bit] - chances for bit in range(len(share).bit_length() - 1))
    by_flips = -float(ratio @ neighbours) / (1 - 2 * flips)
    return (
        -float(share @ np.log(chances)),
        pull.sum() - _per_bit(SUBSETS.T, pull),
        by_flips,
    )


def _table(size: int, columns: Array, rates: Array) -> Array:
    return np.bincount(columns, rates, size).astype(np.float64)


def _refit(share: Array, columns: Array, rates: Array, flips: float) -> _Fit:
    def loss(roots: Array) -> tuple[float, Array]:
        """In square roots, the curvature is about the same for rare and for common events."""
        value, by_rates, by_flips = _loss(share, _table(len(share), columns, roots[:-1] ** 2), roots[-1] ** 2)
        return value, 2 * roots * np.r_[by_rates[columns], by_flips]

    bounds = [(1e-4, 4.0)] * len(columns) + [(FEWEST_FLIPS**0.5, 0.25**0.5)]
    found = minimize(
        loss, np.sqrt(np.r_[rates, max(flips, 1e-3)]), jac=True, bounds=bounds, options={"ftol": 1e-10}
    )
    return _Fit(columns, found.x[:-1] ** 2, float(found.x[-1] ** 2), found.fun)


def _grow(share: Array, fit: _Fit) -> _Fit:
    """Add the column that helps most, of those whose gradient is most promising."""
    words, rates = np.arange(len(share)), _table(len(share), fit.columns, fit.rates)
    slope = _loss(share, rates, fit.flips)[1]
    ranked = np.argsort(slope)
    ranked = ranked[~np.isin(ranked, np.r_[0, fit.columns])]
    if not len(ranked):
        return fit

    def loss_with(column: int, rate: float) -> float:
        return float(-share @ np.log(_word_chances(rates + rate * (words == column), fit.flips)[0]))

    # The gradient favours wide columns, so the best few of each width are tried.
    widths = np.bitwise_count(ranked)
    promising = [column for width in np.unique(widths) for column in ranked[widths == width][:3]]
    trials = sorted(
        (min(loss_with(column, rate) for rate in (0.003, 0.02, 0.1)), column) for column in promising
    )
    # A column that would correct one bit of another shows its worth only when both are refitted.
    corrections = ranked[(np.bitwise_count(ranked[:, None] ^ fit.columns) == 1).any(axis=1)]
    chosen = {*(column for _, column in trials[:3]), *corrections[:4]}
    fits = (_refit(share, np.r_[fit.columns, column], np.r_[fit.rates, 0.02], fit.flips) for column in chosen)
    return min(fits, key=lambda grown: grown.loss)


def _prune(share: Array, fit: _Fit) -> _Fit:
    """Drop the column that is missed least."""
    options = [(np.delete(fit.columns, at), np.delete(fit.rates, at)) for at in range(len(fit.columns))]
    least = min(
        options, key=lambda each: -share @ np.log(_word_chances(_table(len(share), *each), fit.flips)[0])
    )
    return _refit(share, *least, fit.flips)
