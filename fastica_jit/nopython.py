"""FastICA and its steps for use inside ``@numba.njit`` and ``prange``. They can be called outside too.

They take 2-D arrays of float32 or float64 in any layout, run on one thread, and give float64. The solver is
that of `fastica_jit.fastica`. They do not screen for glitches, weigh columns by their units, or tell which
components are Gaussian: `fastica_batch` does.

Numba may drop an exception that is raised inside ``prange``. Catch it in a compiled helper instead.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload, register_jitable

from ._api import unchecked
from ._compiler import jit
from ._core.types import Array
from ._solvers.deflation import Deflation
from ._solvers.symmetric import Symmetric

__all__ = ["covariance", "fastica", "fixed_point_update", "orthogonalize", "whitening"]

MOST_COLUMNS = 512
"""More are rather rows, and would take long on one thread."""
_jitable = register_jitable(fastmath=False)  # a caller's would remove the checks for NaN
_FUNS = "logcosh", "exp", "cube", "skew"
"""In the order of BUILT_IN."""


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
    fun: str = "auto",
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
    fun : {"auto", "logcosh", "exp", "cube", "skew"}
    tol : float
        As for `fastica_jit.fastica`. The passes are in float32, so a weak component may not meet 1e-10.
    max_iter : int
        As for `fastica_jit.fastica`.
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
    kind, deflates = 0 if fun == "auto" else _kind_of(fun), _is_deflation(algorithm)
    if not 0 <= tol < math.inf:
        raise InputError("tol must be a finite number, zero or more, not {}.", tol)
    if max_iter < 1:
        raise InputError("max_iter must be at least 1, not {}.", max_iter)
    mean, matrix, inverse, _, _, scale, amplification = _axes(X, n_components)
    options = mean, matrix, inverse, scale, amplification, kind, fun == "auto", tol, max_iter, seed
    unmixing, mixing, converged, n_iter = (
        unchecked.fit(X, Deflation(), *options) if deflates else unchecked.fit(X, Symmetric(), *options)
    )
    return Fit(unmixing, mixing, mean, converged, n_iter)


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
    mean, deviation, correlation = _measured(X)
    out = unchecked.covariance(deviation, correlation)
    if unchecked.find_non_finite(out)[0] >= 0:
        raise InputError("The covariance of X overflows float64. Scale X down; whitening takes it as it is.")
    return mean, out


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
    mean, matrix, inverse, variances, rank, _, _ = _axes(X, n_components)
    return Axes(mean, matrix, inverse, variances, rank)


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
    out = unchecked.update(Z, unchecked.copied(W), _kind_of(fun))
    if unchecked.find_non_finite(out)[0] >= 0:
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
    in_order, w = _is_deflation(algorithm), unchecked.copied(W)
    if not (0 < m <= k and unchecked.are_independent(w)):
        _check_finite(W, "W")
        raise InputError("W is singular or empty: it must have rows, and they must be linearly independent.")
    return unchecked.orthogonalized(w, in_order)


@_jitable
def _measured(X: Array) -> tuple[Array, Array, Array]:
    """The mean, the deviations and the correlation."""
    eps = _check_type(X)
    n, p = X.shape
    _check_columns(p, "X")
    if n < 2:
        raise InputError("X has {} sample(s) (rows). At least 2 are needed.", n)
    mean, deviation, correlation, is_finite = unchecked.spread(X, eps)
    if not is_finite:
        _check_finite(X, "X")
        raise InputError("X holds values so large or so small that their squares cannot be summed. Scale it.")
    return mean, deviation, correlation


@_jitable
def _axes(X: Array, n_components: int) -> tuple[Any, ...]:
    """The fields of `_prepare.axes.Axes`."""
    mean, deviation, correlation = _measured(X)
    n, p = X.shape
    if n_components < 0 or n_components % 1:
        raise InputError("n_components={}: pass a positive whole number, or 0 for the rank.", n_components)
    if not unchecked.any_varies(deviation):
        raise InputError("Every column of X is constant: there is no variance to analyse.")
    axes = unchecked.principal_axes(n, mean, deviation, correlation, _check_type(X), int(n_components))
    k, rank = len(axes[1]), axes[4]
    if n_components > rank:
        raise InputError("n_components={0}, but X has rank {1}. Ask for {1} or fewer.", n_components, rank)
    if p > n and n < 2 * k:
        template = "X has {:,} rows and {:,} columns: too few samples. Rows must be samples: pass X.T."
        raise InputError(template, n, p)
    return axes


@_jitable
def _kind_of(fun: str) -> int:
    for kind in range(len(_FUNS)):
        if fun == _FUNS[kind]:
            return kind
    raise InputError(
        "fun={!r} is unknown here. Use 'logcosh', 'exp', 'cube' or 'skew'; or 'auto' in a fit.", fun
    )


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
    row, column = unchecked.find_non_finite(values)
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
    return lambda array: eps
