"""Between white space and the columns as they are: a start on the way in, and the results on the way out."""

import math

from ..._core.types import Array
from ..ir import keep_compact
from ..jit import kernel, nested
from ..products import multiply_small
from .axes import leading_sign
from .orthogonal import normalize
from .room import DEVIATION, SCALE, WEIGHT, Frame
from .rows import clear, copy, overlap, peak, scale, turn

RANDOM, WHITE, EARLIER = range(3)
"""What a start's rows apply to: the standardised columns, the white ones, or the columns as they are."""


@nested
def whiten_start(start: Array, kind: int, root: Array, columns: Array, w: Array) -> None:
    """w = the `start`, as it applies to the leading axes."""
    keep_compact()
    k = len(w)
    clear(w)
    if kind == WHITE:
        copy(start, w)
    else:
        for j in range(start.shape[1]):
            kept = 0.0
            for axis in range(k):
                kept += root[axis, j] * root[axis, j]
            factor = 1.0 if kind == EARLIER else 1 / math.sqrt(kept) if kept else 0.0
            for i in range(k):
                for axis in range(k):
                    w[i, axis] += start[i, j] * factor * root[axis, j]
    if kind != RANDOM:
        for i in range(k):
            normalize(w, i)


@nested
def arrange(w: Array, root: Array, patterns: Array, order: Array) -> None:
    """Sort and sign the rows of w as `by_variance` does. `patterns` becomes w @ root."""
    keep_compact()
    multiply_small(w, root, patterns)
    for last in range(len(w)):
        order[last] = last
        for i in range(last, 0, -1):
            if overlap(patterns, i, patterns, i) <= overlap(patterns, i - 1, patterns, i - 1):
                break
            order[i], order[i - 1] = order[i - 1], order[i]
            turn(0.0, 1.0, patterns, i, i - 1)
            turn(0.0, 1.0, w, i, i - 1)
    for i in range(len(w)):
        scale(leading_sign(patterns, i), w, i)


@nested
def write_maps(
    w: Array, left: Array, root: Array, columns: Array, scratch: Array, unmixing: Array, mixing: Array
) -> None:
    """Those of w, for the columns as they are. `scratch` is left as w @ root."""
    keep_compact()
    unit = total_deviation(columns)
    multiply_small(w, left, scratch)
    for i in range(len(w)):
        for j in range(len(mixing)):
            unmixing[i, j] = scratch[i, j] * columns[SCALE, j]
    multiply_small(w, root, scratch)
    for i in range(len(w)):
        for j in range(len(mixing)):
            mixing[j, i] = scratch[i, j] * unit


@kernel
def write_axes(frame: Frame, matrix: Array, inverse: Array, variances: Array) -> None:
    """The leading ones, as a `Whitening` has them."""
    keep_compact()
    columns, _, root, left, _ = frame
    unit = total_deviation(columns)
    for i in range(len(matrix)):
        variances[i] = overlap(root, i, root, i) * unit * unit
        for j in range(len(inverse)):
            matrix[i, j] = left[i, j] * columns[SCALE, j]
            inverse[j, i] = root[i, j] * unit


@nested
def total_deviation(columns: Array) -> float:
    """That of all columns together, which takes the weights back to the deviations."""
    return peak(columns, DEVIATION) / peak(columns, WEIGHT)
