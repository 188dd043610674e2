"""Jacobi rotations for joint diagonalisation (Cardoso and Souloumiac, 1996)."""

import math

from numba.extending import register_jitable

from .._core.types import Array
from .jit import kernel


@kernel
def sweep_row(matrices: Array, w: Array, p: int, resting: Array, angles: Array) -> None:
    """Turn each plane (p, q > p) of the symmetric matrices[:, :, m] and of w by its best angle.

    Planes of two `resting` components are skipped. The angles are left in angles[p].
    """
    for q in range(p + 1, len(w)):
        if resting[p] and resting[q]:
            continue
        on = off = 0.0
        for m in range(matrices.shape[2]):
            difference, coupling = matrices[p, p, m] - matrices[q, q, m], 2 * matrices[p, q, m]
            on += difference * difference - coupling * coupling
            off += 2 * difference * coupling
        angles[p, q] = math.atan2(off, on) / 4
        cosine, sine = math.cos(angles[p, q]), math.sin(angles[p, q])
        _turn(w[p], w[q], cosine, sine)
        for other in range(len(w)):
            _turn(matrices[p, other], matrices[q, other], cosine, sine)
        for other in range(len(w)):
            _turn(matrices[other, p], matrices[other, q], cosine, sine)


@register_jitable
def _turn(a: Array, b: Array, cosine: float, sine: float) -> None:
    for i in range(len(a)):
        a[i], b[i] = cosine * a[i] + sine * b[i], cosine * b[i] - sine * a[i]
