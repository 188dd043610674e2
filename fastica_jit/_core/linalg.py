"""Small-matrix helpers."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from .._runtime.forking import imported
from .._runtime.threads import interruptibly
from .types import Array

TIE = 1e-9
"""Entries that differ less, as those of a channel and its negative do, are not told apart by rounding."""
LONG_WORK = 2**28
"""From a longer side times the square of the shorter, a decomposition takes a good part of a second."""
TALL = 4
"""A matrix with so many times more rows than columns is decomposed through its Gram matrix."""
GRAM_FLOOR = 1e-14
"""Eigenvalues of a Gram matrix below this share of the largest are rounding."""
POLAR_BY_EIGH, WELL_CONDITIONED = 24, 1e-9
"""From so many rows the Gram matrix saves work. Its eigenvalues must then leave seven digits."""
LAPACK_BLOCK = 64
NEVER_ZERO = 1e-300
"""Added to a divisor that may vanish."""


def eigh(matrix: Array) -> tuple[Array, Array]:
    """NumPy's, but it heeds Ctrl-C."""
    return _decompose(np.linalg.eigh, matrix)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """NumPy's thin one, but it heeds Ctrl-C."""
    return _decompose(_thin_svd, matrix)


def _thin_svd(matrix: Array) -> Any:
    return np.linalg.svd(matrix, full_matrices=False)


def _decompose(decomposition: Callable[[Array], Any], matrix: Array) -> Any:
    if matrix.size * min(matrix.shape) < LONG_WORK:
        return decomposition(matrix)
    return interruptibly(functools.partial(decomposition, matrix))


def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows, (M M')^(-1/2) M."""
    if len(matrix) >= POLAR_BY_EIGH:
        values, vectors = eigh(matrix @ matrix.conj().T)
        if values[0] > WELL_CONDITIONED * values[-1]:
            rough = (vectors / np.sqrt(values)) @ (vectors.conj().T @ matrix)
            return 1.5 * rough - (rough @ rough.conj().T / 2) @ rough  # Newton's step squares the error
    left, _, right = svd(matrix)
    return left @ right


def gram_schmidt(matrix: Array) -> Array:
    """Each row made orthogonal to those above it, and of unit length."""
    q, r = np.linalg.qr(matrix.conj().T)
    return (q * np.where(r.diagonal().real < 0, -1, 1)).conj().T


def lead_with(leaders: Array, basis: Array) -> Array:
    """Orthonormal rows with the span of `basis`: near the `leaders`, then near its other rows."""
    overlap = leaders @ basis.T
    left = np.argsort((overlap**2).sum(axis=0), kind="stable")[: len(basis) - len(leaders)]
    return gram_schmidt(np.vstack([overlap, np.eye(len(basis))[left]])) @ basis


def squared_lengths(rows: Array) -> Array:
    return np.vecdot(rows, rows).real


def unit_rows(matrix: Array) -> Array:
    matrix = matrix / np.abs(matrix).max(axis=1, keepdims=True)  # squares of the raw entries may overflow
    return matrix / np.sqrt(squared_lengths(matrix))[:, None]


def rotate(skew: Array, w: Array) -> Array:
    """exp(skew) w to second order, and exactly orthogonal (Cayley's transform)."""
    from scipy.linalg import get_lapack_funcs  # slow to import; and `solve` takes half as long again

    matrix = np.eye(len(skew)) / 2 - skew / 4
    factorize, invert = get_lapack_funcs(("getrf", "getri"), (matrix,))
    factors, pivots, _ = factorize(matrix.T, overwrite_a=True)
    inverse, _ = invert(factors, pivots, lwork=LAPACK_BLOCK * len(skew), overwrite_lu=True)
    return inverse.T @ w - w


def turns(w: Array, other: Array) -> Array:
    """1 - |cos| between corresponding unit rows."""
    return np.abs(1 - np.abs(np.vecdot(w, other)))


@functools.lru_cache(maxsize=16)
def all_pairs(count: int) -> Array:
    return np.column_stack(np.triu_indices(count, 1))


def one_in_each(stride: int, count: int) -> Array:
    """A position below `count` from each run of `stride`. Evenly spaced ones could lock onto a period."""
    starts = np.arange(0, count, stride)
    positions = starts + np.random.default_rng(0).integers(stride, size=len(starts))
    return positions[positions < count]


def are_among(index: Array, others: Array) -> Array:
    """np.isin for sorted numbers, at a cost that does not grow with the `others` outside their range."""
    is_among = np.zeros(len(index), bool)
    if len(index):
        near = others[slice(*np.searchsorted(others, [index[0], index[-1] + 1]))]
        places = np.searchsorted(index, near)
        is_among[places[index[places] == near]] = True
    return is_among


def autocorrelation(series: Array) -> Array:
    """The size of the correlation between neighbours along the last axis. 0 if they do not vary."""
    centred = series - series.sum(axis=-1, keepdims=True) / max(series.shape[-1], 1)
    lagged = np.vecdot(centred[..., 1:], centred[..., :-1])
    return np.abs(lagged) / (squared_lengths(centred) + np.finfo(series.dtype).tiny)


def leading_signs(columns: Array) -> Array:
    """The unit factors that make each column's largest entry positive."""
    sizes = np.abs(columns)
    leaders = (sizes >= (1 - TIE) * sizes.max(axis=0)).argmax(axis=0)
    return phases(columns[leaders, np.arange(columns.shape[1])]).conj()


def phases(values: Array) -> Array:
    """Each value divided by its size, and 1 for 0."""
    return np.sign(values) + (values == 0)


def pair_up(cosines: Array) -> tuple[Array, Array]:
    """Rows and columns, one to one, for the greatest sum of absolute cosines."""
    return imported("scipy.optimize").linear_sum_assignment(-np.abs(cosines))


def left_singular(matrix: Array) -> tuple[Array, Array]:
    """U and the singular values. Those below 1e-13 of the largest are only known to be that small."""
    if len(matrix) < TALL * matrix.shape[1]:
        return svd(matrix)[:2]
    # The Gram matrix squares the condition number, so it is done twice.
    values, vectors = eigh(matrix.conj().T @ matrix)
    lengths = np.sqrt(np.maximum(values, GRAM_FLOOR * values[-1]))
    rough = matrix @ (vectors / lengths)
    values, vectors = eigh(rough.conj().T @ rough)
    rest = np.sqrt(np.maximum(values, GRAM_FLOOR))
    inner, singular, _ = svd((vectors * rest).conj().T * lengths)
    return rough @ ((vectors / rest) @ inner), singular


def real_form(matrix: Array) -> Array:
    """The real matrix that acts on interleaved real and imaginary parts as `matrix` does on numbers."""
    if not np.iscomplexobj(matrix):
        return matrix
    return np.kron(matrix.real, np.eye(2)) + np.kron(matrix.imag, [[0, -1], [1, 0]])


def real_parts(w: Array) -> Array:
    """Real rows that give each component of white data, or each part of a complex one, at unit variance."""
    return real_form(unit_rows(w)) * (2**0.5 if np.iscomplexobj(w) else 1)


def real_pairs(vector: Array) -> Array:
    return np.ascontiguousarray(vector).view(np.float64)


def complex_products(products: Array) -> tuple[Array, Array]:
    """E[a b^H] and E[a b^T], from the products of their interleaved real and imaginary parts."""
    rr, ri, ir, ii = products[::2, ::2], products[::2, 1::2], products[1::2, ::2], products[1::2, 1::2]
    return rr + ii + 1j * (ir - ri), rr - ii + 1j * (ir + ri)
