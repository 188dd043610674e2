"""A global search over the angle of each pair of components, for the lowest sum of entropies."""

import numpy as np

from .._linalg import all_pairs
from .._passes import Samples
from .._types import Array
from .densities import entropies

ANGLES = 12
"""Per quarter turn. Newton steps take over from there."""
SWEEPS = 10


def search(samples: Samples, w: Array, suspects: Array, least_gain: float = 0.0) -> Array:
    """Of the pairs with a suspect, turn the disjoint ones that gain most; then retry those affected."""
    w, pairs = w.copy(), all_pairs(len(w))
    angles = np.arange(2 * ANGLES) * (np.pi / 2 / ANGLES)
    directions = np.column_stack([np.cos(angles), np.sin(angles)])
    stale = suspects[pairs].any(axis=1)
    for _ in range(SWEEPS * len(w)):
        if not stale.any():
            break
        trial = pairs[stale]
        candidates = (directions @ w[trial]).reshape(-1, w.shape[1])
        sums = entropies(samples, candidates).reshape(-1, 2, ANGLES).sum(axis=1)
        best, gains = sums.argmin(axis=1), sums[:, 0] - sums.min(axis=1)
        turned = np.zeros(len(w), bool)
        for pair in np.argsort(-gains)[: np.count_nonzero(gains > max(least_gain, 1 / samples.n))]:
            if not turned[trial[pair]].any():
                w[trial[pair]] = directions[[best[pair], best[pair] + ANGLES]] @ w[trial[pair]]
                turned[trial[pair]] = True
        stale = turned[pairs].any(axis=1)
    return w
