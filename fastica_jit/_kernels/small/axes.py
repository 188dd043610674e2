"""The mean, the correlation and the principal axes of a few columns."""

import math

import numpy as np

from ..._core import rules
from ..._core.linalg import TIE
from ..._core.types import Array
from ..ir import keep_compact
from ..jit import nested
from ..layout import TILE
from ..survey import survey_rows
from .orthogonal import normalize
from .room import DEVIATION, LEVEL, MEAN, OFFSET, PEAK, SCALE, WEIGHT
from .rows import clear, combine, overlap, peak, scale, turn

LEAST_VARIANCE = 1e-12
"""What must be left of a standardised column, for a float64 covariance to show it."""
MOST_SWEEPS = 30
ORTHOGONAL = 1e-10
"""A cosine. It sets how principal the axes are; they are white to rounding in any case."""
FEWEST_SAMPLED, LONGEST_STRIDE = 512, 7
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
"""2^64 over the golden ratio, for Knuth's multiplicative hash."""


@nested
def measure(rows: Array, eps: float, tile: Array, columns: Array, products: Array) -> bool:
    """Fill `columns`, and leave the correlation in `products`. False if the sums are not finite.

    A constant column gets zeros. `eps` is the rounding of the rows' type.
    """
    keep_compact()
    n, p = rows.shape
    mean, factor, offset, size = columns[MEAN], columns[SCALE], columns[OFFSET], columns[PEAK]
    clear(columns)  # an earlier problem may have left NaN in the padding
    for j in range(p):
        mean[j], factor[j], size[j] = rows[0, j], 1.0, 1.0
    for _ in range(rules.SURVEYS):
        clear(products)
        for j in range(p):
            factor[j] /= size[j] if size[j] else 1.0
            offset[j] = size[j] = columns[LEVEL, j] = 0.0
        survey_rows(rows, mean, factor, tile, offset, size, columns[LEVEL], products)
        is_good = True
        for j in range(p):
            offset[j] /= n
            mean[j] += offset[j] / factor[j]
            variance = products[j, j] / n - offset[j] * offset[j]
            is_good &= variance < math.inf and rules.is_precise(offset[j], variance, size[j])
        if is_good:
            break
    if not is_good:
        return False

    for i in range(p):
        spread = math.sqrt(abs(products[i, i] / n - offset[i] * offset[i]))
        is_live = rules.varies(size[i] / factor[i], mean[i], eps)
        columns[WEIGHT, i] = columns[DEVIATION, i] = spread / factor[i] if is_live else 0.0
        size[i] = 1 / spread if is_live else 0.0
        factor[i] *= size[i]
        for j in range(i + 1):
            covariance = products[i, j] / n - offset[i] * offset[j]
            products[i, j] = products[j, i] = covariance * size[i] * size[j]
    normalize(columns, WEIGHT)
    return True


@nested
def repeats_a_value(rows: Array, table: Array) -> bool:
    """In some column, as far as a sample of the rows and a hash `table` of TILE values can tell."""
    keep_compact()
    n, p = rows.shape
    stride = min(n // FEWEST_SAMPLED + 1, LONGEST_STRIDE)
    for j in range(p):
        for slot in range(TILE):
            table[slot] = math.nan
        for t in range(0, n, stride):
            place = (np.float64(rows[t, j]).view(np.uint64) * GOLDEN >> np.uint64(55)) % np.uint64(TILE)
            if table[place] == rows[t, j]:
                return True
            table[place] = rows[t, j]
    return False


@nested
def factorize(correlation: Array, columns: Array, eps: float, root: Array, left: Array) -> int:
    """The rank, with so many rows of a `Frame`'s root and left (Cholesky's method, with pivots)."""
    keep_compact()
    p = len(root)
    least = LEAST_VARIANCE
    for j in range(p):
        rounding = rules.ABOVE_ROUNDING * eps * (1 + abs(columns[MEAN, j]) * columns[SCALE, j])
        least = rounding * rounding if rounding * rounding > least else least
    clear(root)
    clear(left)
    rank = 0
    while rank < p:
        pivot, largest = 0, 0.0
        for j in range(p):
            rest = correlation[j, j]
            for axis in range(rank):
                rest -= root[axis, j] * root[axis, j]
            if rest > largest:
                pivot, largest = j, rest
        if largest <= (least if rank else 0.0):
            break
        for j in range(p):
            root[rank, j], left[rank, j] = correlation[pivot, j], j == pivot
        for axis in range(rank):
            combine(1.0, root, rank, -root[axis, pivot], root, axis)
            combine(1.0, left, rank, -root[axis, pivot], left, axis)
        scale(1 / math.sqrt(largest), root, rank)
        scale(1 / math.sqrt(largest), left, rank)
        rank += 1
    for axis in range(rank):
        for j in range(p):
            root[axis, j] *= columns[WEIGHT, j]
    return rank


@nested
def make_principal(root: Array, left: Array) -> None:
    """Turn both until the rows of root are orthogonal, with the longest first (Hestenes, 1958)."""
    keep_compact()
    for _ in range(MOST_SWEEPS):
        is_done = True
        for i in range(len(root)):
            for j in range(i + 1, len(root)):
                first, second = overlap(root, i, root, i), overlap(root, j, root, j)
                shared = overlap(root, i, root, j)
                if second > first or shared * shared > ORTHOGONAL**2 * first * second:
                    is_done = False
                    gap = (first - second) / 2
                    tangent = shared / (abs(gap) + math.sqrt(gap * gap + shared * shared))
                    near = 1 / math.sqrt(1 + tangent * tangent)
                    cosine, sine = (near, near * tangent) if gap >= 0 else (near * tangent, near)
                    turn(cosine, sine, root, i, j)
                    turn(cosine, sine, left, i, j)
        if is_done:
            break
    for i in range(len(root)):
        sign = leading_sign(root, i)
        scale(sign, root, i)
        scale(sign, left, i)


@nested
def leading_sign(patterns: Array, i: int) -> float:
    """That of the largest entry in a row."""
    keep_compact()
    least = (1 - TIE) * peak(patterns, i)
    for j in range(patterns.shape[1]):
        if abs(patterns[i, j]) >= least:
            return math.copysign(1.0, patterns[i, j])
    return 1.0
