"""The steps of FastICA, for those who assemble or study their own."""

from typing import Any, Literal

import numpy as np

from .._backends.opening import opened, opened_real
from .._backends.own_contrast import taking_numpy_too
from .._contrasts import Fun, contrast_of
from .._core import checks
from .._core.component_requests import Score
from .._core.linalg import gram_schmidt, polar, unit_rows
from .._core.request import Projected, Projection
from .._core.types import Algorithm, Array, Components, Data
from .._prepare.spread import measure, measure_columns
from .._prepare.whitening import principal_axes
from .._result import Whitening
from .._runtime.budget import Memory
from .._runtime.runtime import Runtime
from .._solvers.objective import newton_update

UPDATE_BYTES_PER_ENTRY = 64
ZCA_BYTES_PER_ENTRY = 24
"""The matrix, its inverse, and a product on the way to them."""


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
    with opened(X, Runtime(workers, memory, progress=None)) as recording:
        spread = measure(recording)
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
    checks.choice("method", method, ("pca", "zca"))
    regularization = checks.non_negative("regularization", regularization)
    with opened(X, Runtime(workers, memory, progress=None)) as recording:
        n_components = checks.components(n_components, recording.n_columns)
        if method == "zca":
            recording.runtime.budget.require(
                ZCA_BYTES_PER_ENTRY * recording.width**2, f"A ZCA matrix for {recording.n_columns:,} columns"
            )
        axes, _ = principal_axes(recording, n_components)
    checks.rank_suffices(n_components, axes.rank, recording.n_rows)
    axes = axes.regularized(regularization) if regularization else axes
    return Whitening.of(axes.zero_phase() if method == "zca" else axes, recording)


def fixed_point_update(
    Z: Data, W: Any, *, fun: Fun = "logcosh", workers: int | None = None, memory: Memory = None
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
    contrast = contrast_of(taking_numpy_too(fun, Z))
    w = checks.matrix("W", np.atleast_2d(W))
    with opened_real(Z, Runtime(workers, memory, progress=None), "Z") as recording:
        if w.shape[1] != recording.width or np.iscomplexobj(w):
            raise ValueError(
                f"W must be real with {recording.width} columns, like Z, not {w.dtype} {w.shape}."
            )
        is_single = recording.dtype == np.float32 and contrast.survives_float32
        recording.runtime.budget.reserve(
            UPDATE_BYTES_PER_ENTRY * recording.width * max(w.shape), "The update"
        )
        precision = np.float32 if is_single else np.float64
        unchanged = Projection(np.zeros(recording.width), np.eye(recording.width), precision, benign=True)
        sums = recording.reduce(Projected(unchanged, Score(w, contrast)))
        if sums is None or not np.isfinite(sums.gz).all():
            measure_columns(recording)  # names the cause, if it lies in Z
            raise ValueError("The update overflows. Is Z white, and are the rows of W of unit length?")
    return (newton_update(sums.gz, sums.dg, w) / sums.n).reshape(np.shape(W))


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
    checks.choice("algorithm", algorithm, ("symmetric", "deflation"))
    w = checks.matrix("W", W)
    checks.independent_rows("W", w)
    return polar(w / np.abs(w).max()) if algorithm == "symmetric" else gram_schmidt(unit_rows(w))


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
    unmixing, mixing = checks.matrix("unmixing", unmixing), checks.matrix("mixing", mixing)
    if unmixing.shape != mixing.shape[::-1]:
        raise ValueError(
            f"unmixing {unmixing.shape} and mixing {mixing.shape} must have shapes (k, p) and (p, k)."
        )
    gain = np.abs(unmixing @ mixing)
    k = len(gain)
    if not (gain.any(axis=0).all() and gain.any(axis=1).all()):
        raise ValueError("unmixing @ mixing has a row or column of zeros, so the distance is undefined.")
    excess = sum((gain.sum(axis) / gain.max(axis) - 1).sum() for axis in (0, 1))
    return float(excess / max(2 * k * (k - 1), 1))
