"""A global search over the angle of each pair of components, for the lowest sum of entropies."""

import numpy as np

from .._core.linalg import all_pairs
from .._core.samples import Samples
from .._core.types import Array
from .densities import CELLS, entropies

ANGLES = 12
"""Per quarter turn. Newton steps take over from there."""
SWEEPS = 10
_HALF_TURN = np.arange(2 * ANGLES) * (np.pi / 2 / ANGLES)
_DIRECTIONS = np.column_stack([np.cos(_HALF_TURN), np.sin(_HALF_TURN)])


def search(samples: Samples, w: Array, suspects: Array, least_gain: float = 0.0) -> Array:
    """Of the pairs with a suspect, turn the disjoint ones that gain most; then retry those affected."""
    w = w.copy()
    pairs = all_pairs(len(w))
    least_gain = max(least_gain, 1 / samples.n)
    is_turned = suspects
    for _ in range(SWEEPS * len(w)):
        stale = pairs[is_turned[pairs].any(axis=1)]
        if not len(stale):
            break
        sums = _entropies_by_angle(samples, w, stale)
        best = sums.argmin(axis=1)
        gains = sums[:, 0] - sums.min(axis=1)
        is_turned = np.zeros(len(w), bool)
        for place in np.argsort(-gains)[: np.count_nonzero(gains > least_gain)]:
            pair, angle = stale[place], best[place]
            if not is_turned[pair].any():
                w[pair] = _DIRECTIONS[[angle, angle + ANGLES]] @ w[pair]
                is_turned[pair] = True
    return w


def _entropies_by_angle(samples: Samples, w: Array, pairs: Array) -> Array:
    """(pairs, ANGLES): the sum of the two entropies."""
    sums = []
    for some in samples.runtime.batches(pairs, len(_DIRECTIONS) * max(samples.width, 2 * CELLS)):
        candidates = (_DIRECTIONS @ w[some]).reshape(-1, w.shape[1])
        sums.append(entropies(samples, candidates).reshape(-1, 2, ANGLES).sum(axis=1))
    return np.concatenate(sums)
