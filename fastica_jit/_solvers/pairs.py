"""Pairs of components, and a global search over the angle of each for the lowest sum of entropies.

Of k components, the pair (i, j) has the number i * k + j.
"""

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control, table
from .._core.linalg import flags
from .._core.samples import Samples
from .._core.types import Array, Scalar
from .densities import CELLS, entropies, smoother

ANGLES = 12
"""Per quarter turn. Newton steps take over from there."""
SWEEPS = 10


def members(pairs: Array, k: int) -> tuple[Array, Array]:
    return pairs // k % k, pairs % k


def pairs_where(holds: Array) -> Array:
    """Those with i < j, for a k x k mask."""
    places = np.arange(holds.shape[0], like=holds)
    return np.flatnonzero((holds & (places[:, None] < places)).reshape(holds.size))


@control
def rotate_best(
    w: Array, pairs: Array, cosines: Array, sines: Array, gains: Array, least_gain: float
) -> tuple[Array, Array]:
    """w with the disjoint pairs that gain most rotated; and which components those hold."""
    is_rotated = flags(w, False)
    while len(pairs):
        best, gain = _best_left(pairs, gains, is_rotated)
        if not gain > least_gain:
            break
        w = _rotated(w, pairs, cosines, sines, best, is_rotated)
    return w, is_rotated


@formula
def _best_left(pairs: Array, gains: Array, is_rotated: Array) -> tuple[Scalar, float]:
    i, j = members(pairs, is_rotated.size)
    left = np.where(~is_rotated[i] & ~is_rotated[j] & (gains > 0), gains, 0).copy()
    return left.argmax(), left.max()


@formula
def _rotated(w: Array, pairs: Array, cosines: Array, sines: Array, place: int, is_rotated: Array) -> Array:
    i, j = members(pairs[place], w.shape[0])
    cosine, sine = cosines[place], sines[place]
    rotated = w.copy()
    rotated[i], rotated[j] = cosine * w[i] + sine * w[j], cosine * w[j] - sine.conj() * w[i]
    is_rotated[i] = is_rotated[j] = True
    return rotated


@control
def search(samples: Samples, w: Array, suspects: Array, least_gain: float = 0.0) -> Array:
    """Of the pairs with a suspect, rotate the disjoint ones that gain most; then retry those affected."""
    kernel = smoother(samples.n)
    at_once = max(1, samples.task_numbers // (2 * ANGLES * max(samples.width, 2 * CELLS)))
    for _ in range(SWEEPS * len(w)):
        pairs, sums = _with_any(suspects)
        if not len(pairs):
            break
        for first in range(0, len(pairs), at_once):
            candidates = _at_each_angle(w, pairs[first : first + at_once], _half_turn())
            _add_up_pairs(entropies(samples, candidates, kernel), sums, first)
        cosines, sines, gains = _best_angles(sums, _half_turn())
        w, suspects = rotate_best(w, pairs, cosines, sines, gains, max(least_gain, 1 / samples.n))
    return w


@table
def _half_turn() -> Array:
    """Cosines, and sines."""
    angles = np.arange(2 * ANGLES) * (np.pi / 2 / ANGLES)
    return np.array([np.cos(angles), np.sin(angles)])


@formula
def _with_any(suspects: Array) -> tuple[Array, Array]:
    """Those pairs, and room for the sum of their entropies at each angle."""
    pairs = pairs_where(suspects | suspects[:, None])
    return pairs, np.empty_like(pairs, np.float64, shape=(pairs.size, ANGLES))


@formula
def _at_each_angle(w: Array, pairs: Array, half_turn: Array) -> Array:
    i, j = members(pairs, w.shape[0])
    candidates = half_turn[0, :, None] * w[i, None] + half_turn[1, :, None] * w[j, None]
    return candidates.reshape(2 * ANGLES * pairs.size, w.shape[1])


@formula
def _add_up_pairs(entropy: Array, sums: Array, first: int) -> None:
    n_pairs = entropy.size // (2 * ANGLES)
    sums[first : first + n_pairs] = entropy.reshape(n_pairs, 2, ANGLES).sum(axis=1)


@formula
def _best_angles(sums: Array, half_turn: Array) -> tuple[Array, Array, Array]:
    best = sums.argmin(axis=1)
    return half_turn[0, best], half_turn[1, best], sums[:, 0] - sums.min(axis=1)
