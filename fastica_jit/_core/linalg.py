"""Small-matrix helpers. All but the last few serve compiled code too."""

import functools
import math
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._compiler.formulas import formula, numbers_below
from .._compiler.jit import compiled_form_of, control
from .._compiler.linking import unit_of
from .._runtime.forking import imported
from .._runtime.threads import interruptibly
from . import lapack
from .lapack import gram_schmidt as gram_schmidt
from .lapack import inverse as inverse
from .types import Array

TIE = 1e-9
"""Entries that differ less, as those of a channel and its negative do, are not told apart by rounding."""
LONG_WORK = 2**28
"""From a longer side times the square of the shorter, a decomposition takes a good part of a second."""
TALL = 4
"""A matrix with so many times more rows than columns is decomposed through its Gram matrix."""
GRAM_FLOOR = 1e-14
"""Eigenvalues of a Gram matrix below this share of the largest are rounding."""
POLAR_ITERATIONS = 40
"""Each raises a small singular value by half or more. What these leave is singular."""
NEARLY_ORTHOGONAL, ROUGHLY_ORTHOGONAL = 1e-8, 3e-4
"""In float64 and float32. The iteration that finds this error squares it."""
NEEDS_NO_SCALING = 0.1
"""A bound on how far the squared singular values are from 1."""
LEAST_SINGULAR = 1e-3
"""Scaling for a smaller singular value would take the largest so near 0 that it loses digits."""
HASH_FACTORS = 0x9E3779B1, 0x6A09E667, 0xBB67AE85
"""Odd, and without a pattern: digits of the golden ratio and of the roots of 2 and 3."""
NEVER_ZERO = 1e-300
"""Added to a divisor that may vanish."""


def eigh(matrix: Array) -> tuple[Array, Array]:
    """As NumPy's, but it heeds Ctrl-C."""
    return _decompose(lapack.eigh, matrix)


def svd(matrix: Array) -> tuple[Array, Array, Array]:
    """As NumPy's thin one, but it heeds Ctrl-C."""
    return _decompose(lapack.svd, matrix)


unit_of(lapack.eigh).stand_for(eigh)
unit_of(lapack.svd).stand_for(svd)


def on_host(matrix: Any) -> Array:
    """One that may have been put `beside` the samples."""
    return np.asarray(matrix)


@compiled_form_of(on_host)
def _as_it_is(matrix: Array) -> Array:
    return matrix


beside_the_rows: ContextVar[Callable[[Array], Any]] = ContextVar("beside_the_rows", default=on_host)
"""Moves a large matrix to the GPU of the present job, if it has one."""


def _decompose(decomposition: Callable[[Array], Any], matrix: Array) -> Any:
    if not isinstance(moved := beside_the_rows.get()(matrix), np.ndarray):
        return tuple(map(on_host, decomposition(moved)))
    matrix = moved
    if matrix.size * min(matrix.shape) < LONG_WORK:
        return decomposition(matrix)
    return interruptibly(functools.partial(decomposition, matrix))


@formula
def product(left: Array, right: Array) -> Array:
    return left @ right


@formula
def overlaps(rows: Array, others: Array) -> Array:
    """The inner product of each row with each of the others."""
    return rows @ others.conj().T


@formula
def congruent(matrix: Array, basis: Array) -> Array:
    return basis @ matrix @ basis.T


@formula
def inner_product(left: Array, right: Array) -> float:
    """Of two matrices, as vectors of real numbers."""
    return (left.conj() * right).real.sum()


@formula
def scaled(factor: float, array: Array) -> Array:
    return factor * array


@formula
def take(array: Array, chosen: Array) -> Array:
    """Some rows, by their numbers or by a mask."""
    return array[chosen]


@formula
def with_rows(array: Array, chosen: Array, rows: Array) -> Array:
    """A copy, with those rows replaced."""
    changed = array.copy()
    changed[chosen] = rows
    return changed


@formula
def largest(values: Array) -> float:
    return values.max()


@formula
def count(mask: Array) -> int:
    return mask.sum()


@formula
def flags(w: Array, value: bool) -> Array:
    """One for each row."""
    return np.full(w.shape[0], value, like=w)


@formula
def numbers(count: int) -> Array:
    return numbers_below(count)


@formula
def identity(w: Array) -> Array:
    """With as many rows."""
    return np.eye(w.shape[0], like=w)


def single(array: Array) -> Array:
    """In the precision that serves for steps and models, at half the cost."""
    return array.astype(np.complex64 if array.dtype.kind == "c" else np.float32)


def squared_lengths(rows: Array) -> Array:
    return np.vecdot(rows, rows).real


@formula
def unit_rows(matrix: Array) -> Array:
    matrix = matrix / np.abs(matrix).max(axis=1, keepdims=True)  # squares of the raw entries may overflow
    return matrix / np.sqrt(squared_lengths(matrix))[:, None]


@formula
def turns(w: Array, other: Array) -> Array:
    """1 - |cos| between corresponding unit rows."""
    return np.abs(1 - np.abs(np.vecdot(w, other)))


@control
def polar(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows, (M M')^(-1/2) M. Its entries must be of a moderate size."""
    w, bound = matrix, math.inf
    for _ in range(POLAR_ITERATIONS):
        w, error = _newton_schulz(w, bound)
        if error < (NEARLY_ORTHOGONAL if w.itemsize > 4 else ROUGHLY_ORTHOGONAL):
            return w
        bound = 1.0
    left, _, right = svd(matrix)
    return product(left, right)


def rough_polar(matrix: Array) -> Array:
    """The same in float32. Only the rows' lengths are exact."""
    return unit_rows(polar(matrix.astype(np.float32)).astype(np.float64))


unit_of(polar).stand_for(rough_polar)


@formula
def _newton_schulz(w: Array, known_bound: float) -> tuple[Array, float]:
    """w <- (3 w - w w' w) / 2, scaled for singular values between `least` and 1 (Chen and Chow, 2014)."""
    gram = w @ w.conj().T
    is_near = np.abs(gram - identity(w)).sum(axis=1).max() < NEEDS_NO_SCALING
    bound = np.where(is_near, 1.0, np.minimum(np.abs(gram).sum(axis=1).max(), known_bound) + NEVER_ZERO)
    least = np.where(is_near, 1.0, np.sqrt(np.maximum(gram.diagonal().real.min() / bound, LEAST_SINGULAR**2)))
    gain = 3 / (1 + least + least**2) / bound
    error = np.abs(gram - bound * identity(w)).max() / bound
    return np.sqrt(gain) * (1.5 * w - gain / 2 * (gram @ w)), error


@control
def lead_with(leaders: Array, basis: Array) -> Array:
    """Orthonormal rows with the span of `basis`: near the `leaders`, then near its other rows."""
    return product(gram_schmidt(_leaders_first(overlaps(leaders, basis))), basis)


@formula
def _leaders_first(leaders: Array) -> Array:
    n_leaders, k = leaders.shape
    least_led = np.argsort((leaders**2).sum(axis=0), stable=True)[: np.maximum(k - n_leaders, 0)]
    return np.concatenate([leaders[: np.minimum(n_leaders, k)], np.eye(k, like=leaders)[least_led]])


@formula
def one_in_each(stride: int, count: int) -> Array:
    """A position below `count` from each run of `stride`. Evenly spaced ones could lock onto a period."""
    run = numbers_below((count + stride - 1) // stride)
    positions = run * stride + scrambled(run) % stride
    return positions[positions < count]


@formula
def scrambled(whole: Any) -> Array:
    """A hash of whole numbers, to 31 bits that pass for random."""
    for factor in HASH_FACTORS:
        whole = ((whole ^ (whole >> 15)) + 1) * factor & (2**31 - 1)
    return whole ^ (whole >> 15)


@formula
def autocorrelation(series: Array) -> Array:
    """The size of the correlation between neighbours in each row. 0 if they do not vary."""
    centred = series - series.sum(axis=1, keepdims=True) / np.maximum(series.shape[1], 1)
    return np.abs(np.vecdot(centred[:, 1:], centred[:, :-1])) / (squared_lengths(centred) + NEVER_ZERO)


@formula
def leading_signs(columns: Array) -> Array:
    """The unit factors that make each column's largest entry positive."""
    sizes = np.abs(columns)
    leaders = (sizes >= (1 - TIE) * sizes.max(axis=0)).argmax(axis=0)
    is_leader = np.arange(columns.shape[0], like=columns)[:, None] == leaders
    return phases(np.where(is_leader, columns, 0).sum(axis=0)).conj()


def phases(values: Array) -> Array:
    """Each value divided by its size, and 1 for 0."""
    return np.sign(values) + (values == 0)


@functools.lru_cache(maxsize=16)
def all_pairs(count: int) -> Array:
    return np.column_stack(np.triu_indices(count, 1))


def are_among(index: Array, others: Array) -> Array:
    """np.isin for sorted numbers, at a cost that does not grow with the `others` outside their range."""
    is_among = np.zeros(len(index), bool)
    if len(index):
        near = others[slice(*np.searchsorted(others, [index[0], index[-1] + 1]))]
        places = np.searchsorted(index, near)
        is_among[places[index[places] == near]] = True
    return is_among


def right_inverse(w: Array) -> Array:
    """The one within the span of its rows, if there are fewer than columns."""
    return inverse(w) if len(w) == w.shape[1] else w.conj().T @ inverse(overlaps(w, w))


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


unit_of(unit_rows).stand_for(real_parts)


def real_pairs(vector: Array) -> Array:
    return np.ascontiguousarray(vector).view(np.float64)


def complex_products(products: Array) -> tuple[Array, Array]:
    """E[a b^H] and E[a b^T], from the products of their interleaved real and imaginary parts."""
    rr, ri, ir, ii = products[::2, ::2], products[::2, 1::2], products[1::2, ::2], products[1::2, 1::2]
    return rr + ii + 1j * (ir - ri), rr - ii + 1j * (ir + ri)
