"""Plane rotations of many pairs of components at once."""

import numpy as np

from ..._core.linalg import all_pairs
from ..._core.types import Array


def disjoint_pairs(k: int) -> list[Array]:
    """Rounds of pairs that share no component, which together hold each pair once."""
    pairs = all_pairs(k)
    rounds = [pairs[pairs.sum(axis=1) % k == total] for total in range(k)]
    return [each for each in rounds if len(each)]


def rotate_pairs(w: Array, pairs: Array, angles: Array) -> None:
    """Turn disjoint pairs of components, in place."""
    first, second = w[pairs.T]
    cosine, sine = np.cos(angles)[:, None], np.sin(angles)[:, None]
    w[pairs.T] = cosine * first + sine * second, cosine * second - sine * first
