"""The steps of FastICA, for those who assemble or study their own."""

from typing import Any, Literal

import numpy as np

from . import _checks, _contrasts
from ._backends.runtime import Memory
from ._fit import opened
from ._linalg import gram_schmidt, polar, unit_rows
from ._passes import Projected, Projection, Score
from ._prepare.spread import measure
from ._prepare.whitening import Components, principal_axes, survey
from ._result import Whitening
from ._types import Algorithm, Array, Data


def covariance(X: Data, *, workers: int | None = None, memory: Memory = None) -> tuple[Array, Array]:
    """The mean and covariance of the columns, accurate at any offset.

    Parameters
    ----------
    X : data of shape (n, p)
        Anything that `fastica` accepts.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    mean : ndarray of shape (p,)
    covariance : ndarray of shape (p, p)
        E[(x - mean) (x - mean)^H], divided by n, as in ``np.cov(X.T, bias=True)``.

    Examples
    --------
    >>> mean, C = covariance([[0, 1], [2, 5]])
    >>> mean, C.round(12).tolist()
    (array([1., 3.]), [[1.0, 2.0], [2.0, 4.0]])
    """
    with opened(X, workers, memory, allow_complex=True) as source:
        spread = measure(source)
    if spread.deviation.max() > np.sqrt(np.finfo(np.float64).max):
        raise ValueError("The covariance of X overflows float64. Scale X down; whitening takes it as it is.")
    upper = np.triu(spread.correlation, 1) + np.diag(spread.correlation.diagonal().real / 2)
    return spread.mean, (upper + upper.conj().T) * np.outer(spread.deviation, spread.deviation)


def whitening(
    X: Data,
    n_components: Components = None,
    *,
    method: Literal["pca", "zca"] = "pca",
    regularization: float = 0.0,
    workers: int | None = None,
    memory: Memory = None,
) -> Whitening:
    """Find the map that makes the columns uncorrelated, with unit variance.

    Parameters
    ----------
    X : data of shape (n, p)
        Anything that `fastica` accepts.
    n_components : int, float or None
        A count, a share of the variance between 0 and 1, or None for the rank.
    method : {"pca", "zca"}
        PCA gives k columns along the principal axes. ZCA turns them back to p columns that stay as
        close to X's own as white data can.
    regularization : float
        Added to each principal variance, in X's units squared, so that weak axes are amplified less.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    Whitening

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) @ np.triu(np.ones((3, 3)))
    >>> Z = whitening(X, method="zca").transform(X)
    >>> np.allclose(Z.T @ Z / len(Z), np.eye(3))
    True
    """
    _checks.choice("method", method, ("pca", "zca"))
    regularization = _checks.non_negative("regularization", regularization)
    with opened(X, workers, memory, allow_complex=True) as source:
        n_components = _checks.components(n_components, source.n_columns)
        if method == "zca":
            source.require(16 * source.width**2, f"A ZCA matrix for {source.n_columns:,} columns")
        axes = principal_axes(source, survey(source, n_components), n_components)
    _checks.rank_suffices(n_components, axes.rank, source.n_rows)
    axes = axes.regularized(regularization) if regularization else axes
    return Whitening.of(axes.zero_phase() if method == "zca" else axes, source.names)


def fixed_point_update(
    Z: Data, W: Any, *, fun: _contrasts.Fun = "logcosh", workers: int | None = None, memory: Memory = None
) -> Array:
    """One FastICA update, E[g(Wz) z'] - E[g'(Wz)] W, before orthogonalisation.

    Parameters
    ----------
    Z : data of shape (n, k)
        Real white data. It is not checked for whiteness. Products are float32 if it is.
    W : array of shape (m, k) or (k,)
    fun : str, LogCosh, Exp or callable
        A fixed contrast, as for `fastica`.
    workers, memory : optional
        As for `fastica`.

    Returns
    -------
    ndarray of W's shape

    Examples
    --------
    >>> fixed_point_update([[1, 1], [-1, 1], [1, -1], [-1, -1]], [1, 0], fun="cube")
    array([-2.,  0.])
    """
    if isinstance(fun, str) and fun == "adaptive":
        raise ValueError("fun='adaptive' is fitted by fastica. A single update needs a fixed contrast.")
    contrast, w = _contrasts.resolve(fun), _checks.matrix("W", np.atleast_2d(W))
    with opened(Z, workers, memory, name="Z") as source:
        if w.shape[1] != source.width or np.iscomplexobj(w):
            raise ValueError(f"W must be real with {source.width} columns, like Z, not {w.dtype} {w.shape}.")
        is_single = source.dtype == np.float32 and contrast.survives_float32
        unchanged = Projection(
            np.zeros(source.width), np.eye(source.width), np.float32 if is_single else np.float64, True
        )
        sums = source.reduce(Projected(unchanged, Score(w, contrast)))
        if sums is None or not np.isfinite(sums.gz).all():
            measure(source, diagonal=True)  # names the cause, if it lies in Z
            raise ValueError("The update overflows. Is Z white, and are the rows of W of unit length?")
    return ((sums.gz - sums.dg[:, None] * w) / sums.n).reshape(np.shape(W))


def orthogonalize(W: Any, *, algorithm: Algorithm = "symmetric") -> Array:
    """Make the rows orthonormal.

    Parameters
    ----------
    W : array of shape (m, k), m <= k
    algorithm : {"symmetric", "deflation"}
        (W W')^(-1/2) W, which prefers no row; or Gram-Schmidt from the first row down.

    Returns
    -------
    ndarray of shape (m, k)

    Examples
    --------
    >>> orthogonalize([[2, 0], [1, 3]], algorithm="deflation").round(12) + 0
    array([[1., 0.],
           [0., 1.]])
    """
    _checks.choice("algorithm", algorithm, ("symmetric", "deflation"))
    w = _checks.matrix("W", W)
    _checks.independent_rows("W", w)
    return polar(w) if algorithm == "symmetric" else gram_schmidt(unit_rows(w))


def amari_distance(unmixing: Any, mixing: Any) -> float:
    """How far ``unmixing @ mixing`` is from a scaled permutation: 0 for perfect separation, 1 at worst.

    Parameters
    ----------
    unmixing : array of shape (k, p)
        The estimate.
    mixing : array of shape (p, k)
        The truth, for sources of equal variance.

    Returns
    -------
    float
        The Amari index divided by 2 k (k - 1).

    Examples
    --------
    >>> import numpy as np
    >>> amari_distance([[0, 2], [-3, 0]], np.eye(2))
    0.0
    """
    unmixing, mixing = _checks.matrix("unmixing", unmixing), _checks.matrix("mixing", mixing)
    if unmixing.shape != mixing.shape[::-1]:
        raise ValueError(
            f"unmixing {unmixing.shape} and mixing {mixing.shape} must have shapes (k, p) and (p, k)."
        )
    gain, k = np.abs(unmixing @ mixing), len(unmixing)
    if not (gain.any(axis=0).all() and gain.any(axis=1).all()):
        raise ValueError("unmixing @ mixing has a row or column of zeros, so the distance is undefined.")
    excess = sum((gain.sum(axis) / gain.max(axis) - 1).sum() for axis in (0, 1))
    return float(excess / max(2 * k * (k - 1), 1))
