"""Orthonormal rows for matrices that are too small to be worth a call to LAPACK. All are padded."""

import math

from ..._core.types import Array
from ..ir import keep_compact
from ..jit import nested
from ..products import multiply_small
from .rows import combine, overlap, peak, scale

MOST_ITERATIONS = 80
"""Each one raises a small singular value by half, so these reach down to rounding."""
FIRST_BOUND = 2.0
"""On the squared singular values. Any below 3 converges, and all are 1 at most after one iteration."""
NEARLY_ORTHOGONAL = 1e-8
"""The next iteration squares this error."""
DEPENDENT = 1e-14
"""What is left of a unit row that the earlier ones span."""


@nested
def orthogonalize(w: Array, in_order: bool, scratch: Array) -> bool:
    """In place, by Gram-Schmidt or symmetrically. False if the rows are not independent.

    `scratch` is two matrices with a row for each column of w.
    """
    return _gram_schmidt(w) if in_order else _polar(w, scratch[0], scratch[1, : len(w)])


@nested
def normalize(w: Array, i: int) -> None:
    scale(1 / peak(w, i), w, i)  # squares of the raw entries may overflow
    scale(1 / math.sqrt(overlap(w, i, w, i)), w, i)


@nested
def _gram_schmidt(w: Array) -> bool:
    keep_compact()
    for i in range(len(w)):
        normalize(w, i)
        for _ in range(2):  # the second round removes the rounding of the first
            for j in range(i):
                combine(1.0, w, i, -overlap(w, i, w, j), w, j)
        length = math.sqrt(overlap(w, i, w, i))
        if not length > DEPENDENT:
            return False
        scale(1 / length, w, i)
    return True


@nested
def _polar(w: Array, gram: Array, cubed: Array) -> bool:
    """(w w')^(-1/2) w, by repeating w <- (3 w - w w' w) / 2 (Bjorck and Bowie, 1971)."""
    keep_compact()
    for count in range(MOST_ITERATIONS):
        multiply_small(w.T, w, gram)
        multiply_small(w, gram, cubed)
        trace = squares = 0.0
        for i in range(len(gram)):
            trace += gram[i, i]
            if not count:
                squares += overlap(gram, i, gram, i)
        shrink = 1.0 if count else FIRST_BOUND / math.sqrt(squares)
        linear = 1.5 * math.sqrt(shrink)
        for i in range(len(w)):
            combine(linear, w, i, -linear * shrink / 3, cubed, i)
        if count and len(w) - trace < NEARLY_ORTHOGONAL:
            return True
    return False
