"""FastICA and its steps for use inside ``@numba.njit`` and ``prange``. They can be called outside too.

They take 2-D arrays of float32 or float64 in any layout, run on one thread, and give float64. They check
their input and escape false solutions. They do not screen for glitches, look for sources that the contrast
is blind to, weigh columns by their units, or tell which components are Gaussian: `fastica_batch` does.

Numba may drop an exception that is raised inside ``prange``. Catch it in a compiled helper instead.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from ._contrasts import NAMED
from ._core.types import Array
from ._kernels import jit
from ._kernels.freshness import stamp
from ._kernels.layout import PANEL, ROWS
from ._kernels.nonlinearities import AnyFormula, any_formula
from ._kernels.small import maps, single
from ._kernels.small.room import (
    MEAN,
    STEPS,
    Frame,
    new_frame,
    new_problem,
    new_search,
    new_tiles,
    padded,
)
from ._kernels.small.solver import Goal

__all__ = ["covariance", "fastica", "fixed_point_update", "orthogonalize", "whitening"]

MOST_COLUMNS = 512
"""The small matrices are decomposed by simple loops, whose time grows with the cube of this."""
MOST_ITER = 10**6
_jitable = register_jitable(fastmath=False)  # a caller's would remove the checks for NaN
_FUNS = "logcosh", "exp", "cube", "skew"
_FORMULAS = tuple(any_formula(NAMED[name]) for name in _FUNS)


class Fit(NamedTuple):
    """As in an `ICAResult`."""

    unmixing: Array
    mixing: Array
    mean: Array
    converged: bool
    n_iter: int


class Axes(NamedTuple):
    """As in a `Whitening`."""

    mean: Array
    matrix: Array
    inverse: Array
    variances: Array
    rank: int


class InputError(ValueError):
    """Its arguments are a template and what fills it, since compiled code is slow to build text."""

    def __str__(self) -> str:
        template, *values = self.args
        return template.format(*values)


@_jitable
def fastica(
    X: Array,
    n_components: int = 0,
    algorithm: str = "symmetric",
    fun: str = "logcosh",
    tol: float = 1e-8,
    max_iter: int = 1000,
    seed: int = 0,
) -> Fit:
    """Separate linearly mixed, independent, non-Gaussian sources.

    Parameters
    ----------
    X : ndarray of shape (n, p)
    n_components : int
        0 keeps the rank.
    algorithm : {"symmetric", "deflation"}
    fun : {"logcosh", "exp", "cube", "skew"}
    tol : float
        As for `fastica_jit.fastica`. The passes are in float32, so a weak component may not meet 1e-10.
    max_iter : int
        For all components together, and a million at most.
    seed : int
        For the start. It does not touch the state of ``np.random``.

    Returns
    -------
    unmixing : ndarray of shape (k, p)
    mixing : ndarray of shape (p, k)
    mean : ndarray of shape (p,)
    converged : bool
    n_iter : int
        These come as a named tuple, with the components sorted and signed as by `fastica_jit.fastica`.

    Examples
    --------
    >>> import numba, numpy as np
    >>> @numba.njit
    ... def strongest_pattern(X):
    ...     return fastica(X).mixing[:, 0]
    >>> sources = np.random.default_rng(0).laplace(scale=0.5**0.5, size=(20_000, 2))
    >>> strongest_pattern(sources @ [[3.0, 2.0], [0.0, 1.0]]).round(1)
    array([3., 2.])
    """
    goal = Goal(_formula(fun), _is_deflation(algorithm), 1.0 * tol, False)
    if not 0 <= tol < math.inf:
        raise InputError("tol must be a finite number, zero or more, not {}.", tol)
    if not 1 <= max_iter <= MOST_ITER:
        raise InputError("max_iter must be from 1 to {:,}, not {}.", MOST_ITER, max_iter)
    frame = _measured(X)
    n, p = X.shape
    k, _ = _count_axes(X, frame, n_components, n_components if n_components else p)
    problem, history = new_problem(n, k), np.empty(max_iter)
    unmixing, mixing = np.empty((k, p)), np.empty((p, k))
    converged = single.separate(X, goal, int(seed), frame, problem, new_search(k), history, unmixing, mixing)
    return Fit(unmixing, mixing, frame.columns[MEAN, :p], converged, int(problem.spent[STEPS]))


@_jitable
def covariance(X: Array) -> tuple[Array, Array]:
    """The mean and covariance of the columns, accurate at any offset.

    Parameters
    ----------
    X : ndarray of shape (n, p)

    Returns
    -------
    mean : ndarray of shape (p,)
    covariance : ndarray of shape (p, p)
        Divided by n.

    Examples
    --------
    >>> import numpy as np
    >>> covariance(np.array([[0.0, 1.0], [2.0, 5.0]]))[1].round(12).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """
    frame = _measured(X)
    p = X.shape[1]
    out = np.empty((p, p))
    single.write_covariance(frame, out)
    if single.find_non_finite(out)[0] >= 0:
        raise InputError("The covariance of X overflows float64. Scale X down; whitening takes it as it is.")
    return frame.columns[MEAN, :p], out


@_jitable
def whitening(X: Array, n_components: int = 0) -> Axes:
    """The principal axes, scaled so that ``(X - mean) @ matrix.T`` is white.

    Parameters
    ----------
    X : ndarray of shape (n, p)
    n_components : int
        0 keeps the rank.

    Returns
    -------
    mean : ndarray of shape (p,)
    matrix : ndarray of shape (k, p)
    inverse : ndarray of shape (p, k)
    variances : ndarray of shape (k,)
    rank : int
        These come as a named tuple.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) @ np.tri(3)
    >>> white = whitening(X, 2)
    >>> ((X - white.mean) @ white.matrix.T).var(axis=0).round(9)
    array([1., 1.])
    """
    frame = _measured(X)
    p = X.shape[1]
    k, rank = _count_axes(X, frame, n_components, 0)
    matrix, inverse, variances = np.empty((k, p)), np.empty((p, k)), np.empty(k)
    maps.write_axes(frame, matrix, inverse, variances)
    return Axes(frame.columns[MEAN, :p], matrix, inverse, variances, rank)


@_jitable
def fixed_point_update(Z: Array, W: Array, fun: str = "logcosh") -> Array:
    """One FastICA update, E[g(Wz) z'] - E[g'(Wz)] W, before orthogonalisation.

    Parameters
    ----------
    Z : ndarray of shape (n, k)
        White data. It is not checked for whiteness. Products are float32 if it is.
    W : ndarray of shape (m, k)
    fun : {"logcosh", "exp", "cube", "skew"}

    Returns
    -------
    ndarray of shape (m, k)

    Examples
    --------
    >>> import numpy as np
    >>> Z = np.array([[1.0, 1], [-1, 1], [1, -1], [-1, -1]])
    >>> fixed_point_update(Z, np.array([[1.0, 0]]), "cube")
    array([[-2.,  0.]])
    """
    _check_type(Z)
    _check_type(W)
    m, k = W.shape
    if not Z.size or not W.size or Z.shape[1] != k:
        template = "Z of shape ({}, {}) and W of shape ({}, {}) must have the same columns, and not be empty."
        raise InputError(template, Z.shape[0], Z.shape[1], m, k)
    w = np.empty((m, k), Z.dtype)
    tiles, sums = new_tiles(2, max(k, PANEL), Z.dtype), padded(3, m + ROWS, max(m, k))
    out = np.empty((m, k))
    single.update(Z, W, _formula(fun), w, tiles, np.zeros(1, np.int64), sums, out)
    if single.find_non_finite(out)[0] >= 0:
        _check_finite(Z, "Z")
        _check_finite(W, "W")
        raise InputError("The update overflows. Is Z white, and are the rows of W of unit length?")
    return out


@_jitable
def orthogonalize(W: Array, algorithm: str = "symmetric") -> Array:
    """Make the rows orthonormal.

    Parameters
    ----------
    W : ndarray of shape (m, k), m <= k
    algorithm : {"symmetric", "deflation"}
        (W W')^(-1/2) W, which prefers no row; or Gram-Schmidt from the first row down.

    Returns
    -------
    ndarray of shape (m, k)

    Examples
    --------
    >>> import numpy as np
    >>> orthogonalize(np.array([[2.0, 0], [1, 3]]), "deflation").round(12) + 0
    array([[1., 0.],
           [0., 1.]])
    """
    _check_type(W)
    m, k = W.shape
    _check_columns(k, "W")
    in_order, out = _is_deflation(algorithm), np.empty((m, k))
    if not (0 < m <= k and single.make_orthonormal(W, in_order, padded(3, k, k), out)):
        _check_finite(W, "W")
        raise InputError("W is singular or empty: it must have rows, and they must be linearly independent.")
    return out


@_jitable
def _measured(X: Array) -> Frame:
    eps = _check_type(X)
    n, p = X.shape
    _check_columns(p, "X")
    if n < 2:
        raise InputError("X has {} sample(s) (rows). At least 2 are needed.", n)
    frame = new_frame(p)
    if not single.find_spread(X, eps, frame):
        _check_finite(X, "X")
        raise InputError("X holds values so large or so small that their squares cannot be summed. Scale it.")
    return frame


@_jitable
def _count_axes(X: Array, frame: Frame, n_components: int, unordered: int) -> tuple[int, int]:
    """How many are kept, and the rank. Up to `unordered` of them need not be principal."""
    n, p = X.shape
    if n_components < 0 or n_components % 1:
        raise InputError("n_components={}: pass a positive whole number, or 0 for the rank.", n_components)
    rank = min(single.find_axes(frame, _check_type(X), unordered), n - 1)
    if not rank:
        raise InputError("Every column of X is constant: there is no variance to analyse.")
    if n_components > rank:
        raise InputError("n_components={0}, but X has rank {1}. Ask for {1} or fewer.", n_components, rank)
    k = int(n_components) if n_components else rank
    if p > n and n < 2 * k:
        template = "X has {:,} rows and {:,} columns: too few samples. Rows must be samples: pass X.T."
        raise InputError(template, n, p)
    return k, rank


@_jitable
def _formula(fun: str) -> AnyFormula:
    for place in range(len(_FUNS)):
        if fun == _FUNS[place]:
            return _FORMULAS[place]
    raise InputError("fun={!r} is unknown here. Use 'logcosh', 'exp', 'cube' or 'skew'.", fun)


@_jitable
def _is_deflation(algorithm: str) -> bool:
    if algorithm != "symmetric" and algorithm != "deflation":
        raise InputError("algorithm={!r} is unknown. Use 'symmetric' or 'deflation'.", algorithm)
    return algorithm == "deflation"


@_jitable
def _check_columns(count: int, name: str) -> None:
    if not 0 < count <= MOST_COLUMNS:
        template = (
            "{} has {:,} columns, but fastica_jit.nopython takes from 1 to {}. Are its rows the samples?"
        )
        raise InputError(template, name, count, MOST_COLUMNS)


@_jitable
def _check_finite(values: Array, name: str) -> None:
    row, column = single.find_non_finite(values)
    if row >= 0:
        raise InputError("{} holds {} at row {:,}, column {:,}.", name, values[row, column], row, column)


_WRONG_TYPE = "fastica_jit.nopython takes 2-D arrays of float32 or float64, not {}."


def _check_type(array: Any) -> float:
    """The rounding of its type. In compiled code, a wrong one is refused while that compiles."""
    if not jit.ENABLED:
        raise RuntimeError(
            "fastica_jit.nopython is vector code, so it cannot run with NUMBA_DISABLE_JIT set."
        )
    if not isinstance(array, np.ndarray) or np.ma.isMA(array):
        raise TypeError(_WRONG_TYPE.format(type(array).__name__))
    if array.ndim != 2 or array.dtype not in (np.float32, np.float64):
        raise TypeError(_WRONG_TYPE.format(f"{array.dtype} of shape {array.shape}"))
    return float(np.finfo(array.dtype).eps)


@overload(_check_type, strict=False)
def _check_type_once(array: Any) -> Callable[[Any], float]:
    if not (isinstance(array, types.Array) and array.ndim == 2 and isinstance(array.dtype, types.Float)):
        raise TypingError(_WRONG_TYPE.format(array))
    eps = float(np.finfo(array.dtype.name).eps)

    def compiled(array: Any) -> float:
        stamp()  # every function here comes this way
        return eps

    return compiled
