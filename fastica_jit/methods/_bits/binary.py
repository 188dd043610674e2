"""Boolean OR mixtures (Nguyen and Zheng, 2011), by maximum likelihood.

Give each possible column c a rate, with P(its source is on) = 1 - exp(-rate[c]). Then the chance that
the mixture stays within a set v is exp(-(the rates of all c that do not)), and Moebius inversion gives
the chance of each word. So the likelihood and its gradient for all 2^p columns take O(p 2^p).
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import logit

from ..._backends.mapping import ColumnMap, Columns
from ..._backends.opening import opened_real
from ..._core import checks
from ..._core.block import Block
from ..._core.labels import component_names
from ..._core.types import Array, Data
from ..._result.archive import Saveable
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from .words import bits_of, count_words, look_up, words_of

MOST_SOURCES = 32
FEWEST_FLIPS, FIRST_FLIPS, MOST_FLIPS = 1e-7, 0.01, 0.25
TRIAL_RATES = 0.003, 0.02, 0.1
"""A new column is tried as a rare, an ordinary and a busy source, and refitted from the second."""
SUBSETS = np.array([[1.0, 0], [1, 1]])


@dataclass(frozen=True, eq=False)
class BinaryICAResult(Saveable):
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
    dimension: str | None = None

    def transform(self, X: Data, out: Data = None) -> Data:
        """The most probable sources (n, k) for the rows X (n, p)."""
        p, k = self.mixing.shape
        return look_up(
            X, self._likeliest_sources(), Columns(p, self.columns), Columns(k, component_names(k)), out
        )

    def inverse_transform(self, S: Data) -> Data:
        """The OR mixture (n, p) of sources (n, k)."""
        p, k = self.mixing.shape
        channels = Columns.of_channels(p, self.columns, self.dimension)
        mix = ColumnMap(lambda _: self._mix, Columns.of_sources(k), channels, narrow_type=np.uint8)
        return mix(S, name="S")

    def _mix(self, block: Block) -> Any:
        sources = bits_of(words_of(block), self.mixing.shape[1])
        return block.put(sources.astype(bool) @ self.mixing.T.astype(bool))

    def _likeliest_sources(self) -> Array:
        """For each word, the likeliest sources whose OR it is; then the likeliest word before the flips."""
        words = np.arange(2 ** len(self.mixing))
        bits = 1 << np.arange(len(self.mixing))
        score = np.where(words, -np.inf, 0.0)
        chosen = np.zeros(len(words), np.int64)
        for source, column in enumerate(self.mixing.T @ bits):
            origins = np.argsort(-score, kind="stable")
            targets, first = np.unique(origins | column, return_index=True)
            best_origins = origins[first]
            gain = score[best_origins] + logit(self.probabilities[source])
            is_better = gain > score[targets]
            chosen[targets[is_better]] = chosen[best_origins[is_better]] | 1 << source
            score[targets[is_better]] = gain[is_better]
        for bit in bits:
            flipped = score[words ^ bit] + logit(self.flip_probability)
            chosen = np.where(flipped > score, chosen[words ^ bit], chosen)
            score = np.maximum(score, flipped)
        return chosen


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
    wanted = None if n_components is None else checks.count("n_components", n_components)
    with opened_real(X, Runtime(workers, memory, progress)) as recording:
        most = min(MOST_SOURCES, 2**recording.width - 1)
        checks.within_limit("binary_ica", "sources", wanted or 0, most, "Ask for fewer.")
        counts = count_words(recording, "binary_ica")
        n = counts.sum()
        price = (
            np.log(n) / 2 / n + recording.width / n
        )  # of a column: its rate, by the criterion, and its bits
        fit = _select(counts / n, price, wanted)
    order = np.argsort(-fit.rates)
    mixing = bits_of(fit.columns[order], recording.width).T
    return BinaryICAResult(
        mixing, -np.expm1(-fit.rates[order]), fit.flips, recording.names, recording.dimension
    )


class _Fit(NamedTuple):
    columns: Array
    rates: Array
    flips: float
    loss: float


def _select(share: Array, price: float, wanted: int | None) -> _Fit:
    """Columns are added while any is worth its price. Early guesses that later ones replace are dropped."""
    fewest = wanted or 1
    fit = _refit(share, np.empty(0, np.int64), np.empty(0), FIRST_FLIPS)
    for _ in range(3 * MOST_SOURCES):
        grown = _grow(share, fit)
        if fit.loss - grown.loss < price and len(fit.columns) >= fewest:
            break
        fit = grown
        while len(fit.columns) > 1:
            pruned = _prune(share, fit)
            is_undone = set(pruned.columns) == set(grown.columns[:-1])
            if is_undone or not pruned.loss - fit.loss < price / 4:
                break
            fit = pruned
    while len(fit.columns) > fewest:
        pruned = _prune(share, fit)
        if not wanted and pruned.loss - fit.loss > price and len(fit.columns) <= MOST_SOURCES:
            break
        fit = pruned
    return fit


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
    ratio = share / chances
    words = np.arange(len(share))
    pull = _per_bit(observe.T, ratio) * within
    neighbours = sum(chances[words ^ 1 << bit] - chances for bit in range(len(share).bit_length() - 1))
    by_flips = -float(ratio @ neighbours) / (1 - 2 * flips)
    by_rates = pull.sum() - _per_bit(SUBSETS.T, pull)
    return -float(share @ np.log(chances)), by_rates, by_flips


def _loss_alone(share: Array, rates: Array, flips: float) -> float:
    chances, _, _ = _word_chances(rates, flips)
    return float(-share @ np.log(chances))


def _table(size: int, columns: Array, rates: Array) -> Array:
    return np.bincount(columns, rates, size).astype(np.float64)


def _refit(share: Array, columns: Array, rates: Array, flips: float) -> _Fit:
    def loss(roots: Array) -> tuple[float, Array]:
        """In square roots, the curvature is about the same for rare and for common events."""
        value, by_rates, by_flips = _loss(share, _table(len(share), columns, roots[:-1] ** 2), roots[-1] ** 2)
        return value, 2 * roots * np.r_[by_rates[columns], by_flips]

    bounds = [(1e-4, 4.0)] * len(columns) + [(FEWEST_FLIPS**0.5, MOST_FLIPS**0.5)]
    start = np.sqrt(np.r_[rates, max(flips, 1e-3)])
    found = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-10})
    return _Fit(columns, found.x[:-1] ** 2, float(found.x[-1] ** 2), found.fun)


def _grow(share: Array, fit: _Fit) -> _Fit:
    """Add the column that helps most, of those whose gradient is most promising."""
    words = np.arange(len(share))
    rates = _table(len(share), fit.columns, fit.rates)
    _, slope, _ = _loss(share, rates, fit.flips)
    ranked = np.argsort(slope)
    ranked = ranked[~np.isin(ranked, np.r_[0, fit.columns])]
    if not len(ranked):
        return fit

    def loss_with(column: int) -> float:
        return min(_loss_alone(share, rates + rate * (words == column), fit.flips) for rate in TRIAL_RATES)

    # The gradient favours wide columns, so the best few of each width are tried.
    widths = np.bitwise_count(ranked)
    promising = [column for width in np.unique(widths) for column in ranked[widths == width][:3]]
    trials = sorted((loss_with(column), column) for column in promising)
    # A column that would correct one bit of another shows its worth only when both are refitted.
    corrections = ranked[(np.bitwise_count(ranked[:, None] ^ fit.columns) == 1).any(axis=1)]
    chosen = {*(column for _, column in trials[:3]), *corrections[:4]}
    start = np.r_[fit.rates, TRIAL_RATES[1]]
    fits = (_refit(share, np.r_[fit.columns, column], start, fit.flips) for column in chosen)
    return min(fits, key=lambda grown: grown.loss)


def _prune(share: Array, fit: _Fit) -> _Fit:
    """Drop the column that is missed least."""
    options = [(np.delete(fit.columns, at), np.delete(fit.rates, at)) for at in range(len(fit.columns))]
    least = min(options, key=lambda each: _loss_alone(share, _table(len(share), *each), fit.flips))
    return _refit(share, *least, fit.flips)
