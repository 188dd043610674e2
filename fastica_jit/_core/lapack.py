"""Decompositions by LAPACK, which sees each of our matrices transposed. One that fails gives NaN."""

import functools

import numpy as np

from .._compiler.foreign import fortran
from .._compiler.formulas import formula
from .._compiler.jit import kernel_or
from .types import Array

BLOCK = 64
"""Workspace for each row, with which LAPACK works in blocks."""

_geqrf, _gesdd, _gesv, _orgqr, _syevd = map(fortran, ("dgeqrf", "dgesdd", "dgesv", "dorgqr", "dsyevd"))


@kernel_or(np.linalg.eigh)
def eigh(matrix: Array) -> tuple[Array, Array]:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""
    n = len(matrix)
    vectors, values = _copy(matrix, 0), np.empty(n)
    work, whole_work = np.empty(1 + n * (BLOCK + 2 * n)), np.empty(3 + 5 * n, np.int32)
    info = _syevd("V", "U", n, vectors, n, values, work, len(work), whole_work, len(whole_work))
    return values, _transposed(vectors, info)


@kernel_or(functools.partial(np.linalg.svd, full_matrices=False))
def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """U, the falling singular values, and V'."""
    m, n = matrix.shape
    rank = min(m, n)
    left, values, right = np.empty((m, rank)), np.empty(rank), np.empty((rank, n))
    work, whole_work = np.empty(rank * (4 * rank + 3 * BLOCK) + max(m, n)), np.empty(8 * rank, np.int32)
    info = _gesdd("S", n, m, _copy(matrix, 0), n, values, right, n, left, rank, work, len(work), whole_work)
    return _copy(left, info) if info else left, values, _copy(right, info) if info else right


@kernel_or(np.linalg.inv)
def inverse(matrix: Array) -> Array:
    n = len(matrix)
    solution = _identity(matrix)
    info = _gesv(n, n, _copy(matrix, 0), n, np.empty(n, np.int32), solution, n)
    return _copy(solution, info) if info else solution


def _gram_schmidt_in_numpy(matrix: Array) -> Array:
    q, r = np.linalg.qr(matrix.conj().T)
    return _signed(q.conj().T, r)


@kernel_or(_gram_schmidt_in_numpy)
def gram_schmidt(matrix: Array) -> Array:
    """Each row made orthogonal to those above it, and of unit length."""
    m, n = matrix.shape
    q, factors, work = _copy(matrix, 0), np.empty(m), np.empty(BLOCK * m)
    _geqrf(n, m, q, n, factors, work, len(work))
    r = _copy(q, 0)
    _orgqr(n, m, m, q, n, factors, work, len(work))
    return _signed(q, r)


@formula
def _copy(matrix: Array, info: int) -> Array:
    return np.where(info == 0, matrix.astype(np.float64), np.nan)


@formula
def _transposed(matrix: Array, info: int) -> Array:
    return _copy(matrix.T, info)


@formula
def _identity(matrix: Array) -> Array:
    return np.eye(matrix.shape[0], like=matrix)


@formula
def _signed(q: Array, r: Array) -> Array:
    return np.where(r.diagonal().real[:, None] < 0, -q, q)
