"""Jacobi rotations for joint diagonalisation (Cardoso and Souloumiac, 1996)."""

import math

from .._compiler.jit import inner, kernel
from .._core.types import Array


@kernel
def sweep_row(matrices: Array, w: Array, p: int, resting: Array, overshoot: float, angles: Array) -> None:
    """Turn each plane (p, q > p) of the symmetric matrices[:, :, m] and of w by `overshoot` best angles.

    Only the upper triangles are kept up to date. Planes of two `resting` components are skipped.
    The best angles are left in angles[p].
    """
    for q in range(p + 1, len(w)):
        if resting[p] and resting[q]:
            continue
        angles[p, q] = _best_angle(matrices[p, p], matrices[p, q], matrices[q, q])
        cosine, sine = math.cos(overshoot * angles[p, q]), math.sin(overshoot * angles[p, q])
        _rotate(w[p], w[q], cosine, sine)
        _rotate_block(matrices[p, p], matrices[p, q], matrices[q, q], cosine, sine)
        for i in range(len(w)):
            if i != p and i != q:
                _rotate(matrices[min(p, i), max(p, i)], matrices[min(q, i), max(q, i)], cosine, sine)


@inner
def _best_angle(pp: Array, pq: Array, qq: Array) -> float:
    on = off = 0.0
    for m in range(len(pp)):
        difference, coupling = pp[m] - qq[m], 2 * pq[m]
        on += difference * difference - coupling * coupling
        off += 2 * difference * coupling
    return math.atan2(off, on) / 4


@inner
def _rotate(a: Array, b: Array, cosine: float, sine: float) -> None:
    for i in range(len(a)):
        a[i], b[i] = cosine * a[i] + sine * b[i], cosine * b[i] - sine * a[i]


@inner
def _rotate_block(pp: Array, pq: Array, qq: Array, cosine: float, sine: float) -> None:
    """From both sides."""
    for m in range(len(pp)):
        difference = pp[m] - qq[m]
        moved = sine * (2 * cosine * pq[m] - sine * difference)
        pq[m] = (cosine * cosine - sine * sine) * pq[m] - cosine * sine * difference
        pp[m] += moved
        qq[m] -= moved
