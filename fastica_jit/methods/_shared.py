"""Small pieces that several methods need."""

import numpy as np

from .._backends.memory import Rows
from .._backends.runtime import Runtime
from .._linalg import all_pairs
from .._passes import Projection, Recording, Samples
from .._types import Array


def within_limit(method: str, what: str, size: int, limit: int, advice: str) -> None:
    if size > limit:
        raise ValueError(f"{method} takes at most {limit:,} {what}, not {size:,}. {advice}")


def spread_rows(recording: Recording, most: int, generator: np.random.Generator) -> Array:
    """All rows in float64, or `most` of them drawn at random."""
    n = recording.n_rows
    index = np.arange(n) if n <= most else np.sort(generator.choice(n, most, replace=False))
    return recording.take(index).astype(np.float64)


def as_samples(rows: Array) -> Samples:
    """Rows in memory behind the pass interface, as they are."""
    width = rows.shape[1]
    return Rows(rows, Runtime(workers=1)).pack(Projection(np.zeros(width), np.eye(width), np.float32))


def disjoint_pairs(k: int) -> list[Array]:
    """Rounds of pairs that share no component, which together hold each pair once."""
    pairs = all_pairs(k)
    rounds = [pairs[pairs.sum(axis=1) % k == total] for total in range(k)]
    return [each for each in rounds if len(each)]


def turn_pairs(w: Array, pairs: Array, angles: Array) -> None:
    """Turn disjoint pairs of rows, in place."""
    (first, second), cosine, sine = w[pairs.T], np.cos(angles)[:, None], np.sin(angles)[:, None]
    w[pairs.T] = cosine * first + sine * second, cosine * second - sine * first
