"""Generalised ICA over binary words (Painsky, Rosset and Feder, 2016).

The sum of the bits' entropies is concave in their means, so it is the least of its tangents. For any one
tangent, the best recoding is a sort: the likeliest word gets the cheapest code.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import entr

from ..._backends.mapping import Columns
from ..._backends.opening import opened_real
from ..._core import checks
from ..._core.labels import component_names
from ..._core.types import Array, Data, Seed
from ..._result.archive import Saveable
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from .words import bits_of, count_words, look_up

TINY = 1e-12
CLEAR_ERRORS, CLEAR_GAP = 4, 0.05
"""A word is unexplained if its log frequency is off by so many standard errors, or by so much."""


@dataclass(frozen=True, eq=False)
class BinaryRecoding(Saveable):
    """The answer of `generalized_binary_ica`.

    Attributes
    ----------
    table : ndarray of shape (2^p,)
        The code of each word, where column j is bit j. A permutation.
    probabilities : ndarray of shape (p,)
        How often each bit of the code is 1, largest first.
    marginal_entropy : float
        The sum of those bits' entropies, in bits.
    total_correlation : float
        By how much that exceeds the words' entropy. It is 0 if the bits are independent.
    """

    table: Array
    probabilities: Array
    marginal_entropy: float
    total_correlation: float
    columns: tuple[Any, ...] | None
    dimension: str | None = None

    def transform(self, X: Data, out: Data = None) -> Data:
        """The codes (n, p) of the rows X (n, p)."""
        p = len(self.probabilities)
        return look_up(X, self.table, Columns(p, self.columns), Columns(p, component_names(p)), out)

    def inverse_transform(self, S: Data, out: Data = None) -> Data:
        """The rows (n, p) that have the codes S (n, p), exactly."""
        p = len(self.probabilities)
        channels = Columns.of_channels(p, self.columns, self.dimension)
        return look_up(S, np.argsort(self.table), Columns(p, component_names(p)), channels, out)


def generalized_binary_ica(
    X: Data,
    n_components: int | None = None,
    *,
    restarts: int = 64,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
) -> BinaryRecoding:
    """The invertible recoding of binary words that makes their bits as independent as possible.

    If the words are any scrambling of independent bits, those can be identified up to order and
    negation, provided that there are rows enough to rank the words by frequency. Equally likely words
    cannot be told apart; the bits are then as independent, but may not be the original ones.
    The search is not exhaustive. At most 16 columns.

    Parameters
    ----------
    X : data of 0 and 1, shape (n, p)
    n_components : int, optional
        It must equal p, since nothing is discarded.
    restarts : int
        Random starts, besides those that the data suggests.
    rng, workers, memory, progress : optional
        As for `fastica`.

    Returns
    -------
    BinaryRecoding

    Examples
    --------
    >>> import numpy as np
    >>> S = np.random.default_rng(0).random((50_000, 2)) < [0.3, 0.1]
    >>> X = np.column_stack([S[:, 0] ^ S[:, 1], S[:, 0]])
    >>> np.array_equal(generalized_binary_ica(X).transform(X), S)
    True
    """
    restarts = checks.count("restarts", restarts, least=0)
    generator = checks.generator(rng)
    with opened_real(X, Runtime(workers, memory, progress)) as recording:
        p = recording.width
        if n_components not in (None, p):
            raise ValueError(
                f"The recoding is invertible, so it has as many bits as X: {p}, not {n_components}."
            )
        counts = count_words(recording, "generalized_binary_ica")
        words = np.argsort(-counts, kind="stable")
        bits = bits_of(np.arange(2**p), p).astype(np.float64)
        shares = counts[words] / counts.sum()
        starts = [_peeled_costs(shares, p), 2.0 ** np.arange(p), _costs(counts @ bits / counts.sum())]
        starts += list(generator.exponential(size=(restarts, p)))
        entropy, codes = min((_descend(shares, bits, costs) for costs in starts), key=lambda found: found[0])
    means = shares @ bits[codes]
    order = np.argsort(-means, kind="stable")
    table = np.empty(2**p, np.int64)
    table[words] = bits[codes][:, order] @ 2 ** np.arange(p)
    dependence = max(0.0, entropy - _entropy(shares))
    return BinaryRecoding(table, means[order], entropy, dependence, recording.names, recording.dimension)


def _entropy(shares: Array) -> float:
    return float(entr(shares).sum() / np.log(2))


def _costs(means: Array) -> Array:
    """The slope of each bit's entropy: what a 1 costs. The ramp keeps equal bits from tying."""
    means = np.clip(means, TINY, 1 - TINY)
    return np.abs(np.log((1 - means) / means)) + 1e-9 * 2.0 ** -np.arange(len(means))


def _descend(shares: Array, bits: Array, costs: Array) -> tuple[float, Array]:
    """Sort, move the tangent to the new means, and repeat. No round can raise the entropy."""
    best: tuple[float, Array] = np.inf, np.empty(0)
    while True:
        codes = np.argsort(bits @ costs)
        means = np.minimum(shares @ bits[codes], 1)
        entropy = _entropy(np.r_[means, 1 - means])
        if entropy > best[0] - TINY:
            return best
        best = entropy, codes
        costs = _costs(means)


def _peeled_costs(shares: Array, p: int) -> Array:
    """For independent bits, the likeliest word that those known cannot explain is the next bit alone."""
    surprise = np.log(shares[0] / np.maximum(shares, TINY))
    one_count = shares[shares > 0].min()
    explained = np.zeros(1)
    costs = []
    for _ in range(p):
        # The first rank at which a word is seen clearly more often than the known bits predict.
        gap = np.r_[explained, np.inf] - surprise[: len(explained) + 1]
        error = np.sqrt(1 / np.maximum(shares[: len(gap)], TINY) + 1 / shares[0]) * one_count**0.5
        costs.append(surprise[np.argmax(gap > np.minimum(CLEAR_ERRORS * error, CLEAR_GAP))])
        explained = np.sort(np.r_[explained, explained + costs[-1]])
    return np.array(costs)
