"""A replacement for ``sklearn.decomposition.FastICA`` and ``fastica``: change the import and nothing else."""

import functools
import numbers
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.linalg
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._api.plan import Pca, Plan, method_for, solver_for, with_fun_args
from ._api.running import run
from ._api.starts import MatrixStart, RandomStart, Start, checked_matrix, in_numbers_of
from ._backends.mapping import ColumnMap, Columns
from ._backends.opening import InOneUnit, opened_real
from ._contrasts import Fun
from ._core import checks
from ._core.linalg import polar
from ._core.request import Projection
from ._core.types import Algorithm, Array
from ._prepare.axes import Axes
from ._prepare.preparing import precision_for, prepare_up_to
from ._result import ICAResult
from ._result.report import ALL_GAUSSIAN
from ._runtime.runtime import Runtime
from ._solvers.driver import Driver
from ._solvers.stages import GIVEN

__all__ = ["FastICA", "fastica"]

_NOT_CONVERGED = (
    "FastICA did not converge. Consider increasing tolerance or the maximum number of iterations."
)
"""Callers search warnings for these words."""


class FastICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """FastICA with scikit-learn's interface, and this package's speed, convergence and checks.

    Parameters
    ----------
    n_components : int, optional
        By default the rank. More than the rank is cut down to it, with a warning.
    algorithm : {"parallel", "deflation"}
    whiten : {"unit-variance", "arbitrary-variance", False}
        With False, `transform` subtracts no mean. Data that is not in fact white still separates.
    fun : str or callable
        Anything that `fastica_jit.fastica` takes.
    fun_args : dict, optional
        ``{"alpha": a}`` for logcosh, with a from 1 to 2; keywords for a callable.
    max_iter : int
    tol : float, optional
        As for `fastica_jit.fastica`.
    w_init : array of shape (n_components, n_components), optional
    whiten_solver : {"svd", "eigh"}
        Both give the same, accurate whitening.
    random_state : int, RandomState or None
    screen : bool
        Leave gaps and glitches out of the fit where they would cost a source.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
    mixing_ : ndarray of shape (n_features, n_components)
    mean_ : ndarray of shape (n_features,)
        Unless ``whiten=False``.
    whitening_ : ndarray of shape (n_components, n_features)
        Unless ``whiten=False``. As in scikit-learn, it lacks the factor sqrt(n_samples).
    n_iter_ : int
    converged_ : bool
    outliers_ : ndarray of int
        The rows that were left out. The sources are white over the others.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> FastICA(2, random_state=0).fit_transform(X).shape
    (5000, 2)
    """

    def __init__(
        self,
        n_components: int | None = None,
        *,
        algorithm: str = "parallel",
        whiten: str | bool = "unit-variance",
        fun: Fun = "auto",
        fun_args: dict[str, Any] | None = None,
        max_iter: int = 1000,
        tol: float | None = None,
        w_init: Any = None,
        whiten_solver: str = "svd",
        random_state: Any = None,
        screen: bool = True,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.whiten = whiten
        self.fun = fun
        self.fun_args = fun_args
        self.max_iter = max_iter
        self.tol = tol
        self.w_init = w_init
        self.whiten_solver = whiten_solver
        self.random_state = random_state
        self.screen = screen

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"screen": True} | state)  # pickles of version 0.1.0 lack it

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to X of shape (n_samples, n_features). `y` is ignored."""
        X = self._validated(X, ensure_min_samples=2)
        result = self._separate(X)
        if not result.converged:
            warnings.warn(_NOT_CONVERGED, ConvergenceWarning, stacklevel=2)
        elif result.gaussian.all() and result.n_components > 1:
            warnings.warn(ALL_GAUSSIAN, ConvergenceWarning, stacklevel=2)

        root_n = X.shape[0] ** 0.5
        size = 1 / root_n if self.whiten == "arbitrary-variance" else 1.0
        self.components_ = (result.unmixing * size).astype(X.dtype)
        self.mixing_ = (result.mixing / size).astype(X.dtype)
        self._unmixing = (result.w * size * root_n).astype(X.dtype) if self.whiten else self.components_
        if self.whiten:
            self.mean_ = result.mean.astype(X.dtype)
            self.whitening_ = (result.whitening.matrix / root_n).astype(X.dtype)
        self.n_iter_, self.converged_ = result.n_iter, result.converged
        self.outliers_ = result.outliers
        return self

    def transform(self, X: Any, copy: bool = True) -> Array:
        """The sources, of shape (n_samples, n_components). X is never changed, whatever `copy` says."""
        check_is_fitted(self)
        X = self._validated(X, reset=False)
        mean = self.mean_ if self.whiten else np.zeros(X.shape[1])
        build = functools.partial(Projection, mean.astype(np.float64), self.components_.astype(np.float64))
        k, p = self.components_.shape
        return ColumnMap(build, Columns(p), Columns(k))(X)

    def inverse_transform(self, X: Any, copy: bool = True) -> Array:
        """Sources mixed back, of shape (n_samples, n_features)."""
        check_is_fitted(self)
        X = check_array(X, dtype=[np.float64, np.float32], ensure_all_finite=False)
        X = X.astype(np.result_type(X, self.mixing_), copy=False)
        p, k = self.mixing_.shape
        mean = self.mean_.astype(np.float64) if self.whiten else None
        build = functools.partial(Projection, np.zeros(k), self.mixing_.astype(np.float64), offset=mean)
        return ColumnMap(build, Columns(k), Columns(p))(X)

    def _validated(self, X: Any, **options: Any) -> Any:
        # NaN is found in passing by the kernels, which also say where.
        options |= {"dtype": [np.float64, np.float32], "accept_sparse": "csr", "ensure_all_finite": False}
        values = validate_data(self, X, **options)
        return np.ma.MaskedArray(values, X.mask) if np.ma.isMA(X) else values

    def _separate(self, X: Any) -> ICAResult:
        checks.choice("algorithm", self.algorithm, ("parallel", "deflation"))
        checks.choice("whiten_solver", self.whiten_solver, ("svd", "eigh"))
        if self.whiten is not False:
            checks.choice("whiten", self.whiten, ("unit-variance", "arbitrary-variance"))
        wanted = None if self.n_components is None else checks.count("n_components", self.n_components)
        if wanted and not self.whiten:
            wanted = None
            warnings.warn("Ignoring n_components with whiten=False.", stacklevel=3)
        k = min(*X.shape, wanted or X.shape[1])
        if self.w_init is not None and np.shape(self.w_init) != (k, k):
            raise ValueError(f"w_init has invalid shape -- should be {(k, k)}")

        algorithm: Algorithm = "symmetric" if self.algorithm == "parallel" else "deflation"
        fun = self._contrast()
        solver = solver_for(algorithm, fun)
        runtime = Runtime(progress=None)
        driver = Driver(self.tol, self.max_iter, progress=runtime.progress)
        count, screen = k if wanted else None, checks.flag("screen", self.screen)
        prepare = functools.partial(
            prepare_up_to,
            n_components=count,
            screen=screen,
            precision=precision_for(driver.tol, solver.contrast),
        )
        plan = Plan(
            prepare, self._start(), solver, method_for(algorithm, solver.contrast), Pca(count, screen)
        )
        with opened_real(InOneUnit(X), runtime) as recording:
            result = run(plan, recording, driver).result
        if wanted and result.n_components < wanted:
            warnings.warn(f"n_components is too large: it will be set to {result.n_components}", stacklevel=3)
        return result

    def _start(self) -> Start:
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):  # seeding a RandomState takes as long as a small fit
            seed = check_random_state(seed)
        if self.w_init is None:
            return RandomStart(seed)
        return _GivenStart(checked_matrix(self.w_init), is_white=bool(self.whiten))

    def _contrast(self) -> Fun:
        if callable(self.fun):
            return functools.partial(_checked_call, self.fun, self.fun_args or {})
        return with_fun_args(self.fun, self.fun_args)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        tags.input_tags.sparse = True
        return tags


@dataclass(frozen=True)
class _GivenStart:
    """scikit-learn's w_init has a row and a column for each principal axis, whatever the rank."""

    w_init: Array
    is_white: bool
    """Without whitening, it is in X's own coordinates."""
    kind = GIVEN

    def rows(self, k: int, p: int) -> Array | None:
        return MatrixStart(self.w_init).rows(k, p) if self.is_white else None

    def on(self, axes: Axes, k: int) -> Array:
        start = (
            self.w_init[:, :k]
            if self.is_white
            else self.w_init @ polar(axes.inverse / np.abs(axes.inverse).max())
        )
        _, pivots = scipy.linalg.qr(start.T, mode="r", pivoting=True)
        return in_numbers_of(axes, start[np.sort(pivots[:k])])


def _checked_call(fun: Callable[..., Any], arguments: dict[str, Any], y: Array) -> Any:
    answer = fun(y, **arguments)
    if not isinstance(answer, tuple | list):
        raise ValueError("fun must return the pair (g(y), the mean of g'(y) over the last axis).")
    return answer


def fastica(
    X: Any,
    n_components: int | None = None,
    *,
    return_X_mean: bool = False,
    compute_sources: bool = True,
    return_n_iter: bool = False,
    **options: Any,
) -> list[Any]:
    """The function form of `FastICA`, with scikit-learn's return values.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    n_components : int, optional
    return_X_mean, compute_sources, return_n_iter : bool
        Which of the results to give.
    **options
        As for `FastICA`.

    Returns
    -------
    K : ndarray of shape (n_components, n_features), or None with ``whiten=False``
    W : ndarray of shape (n_components, n_components)
    S : ndarray of shape (n_samples, n_components), or None
        ``(X - X_mean) @ (W @ K).T``.
    X_mean : ndarray of shape (n_features,), if asked for
    n_iter : int, if asked for

    Examples
    --------
    >>> import numpy as np
    >>> K, W, S = fastica(np.random.default_rng(0).laplace(size=(5000, 3)), random_state=0)
    >>> K.shape, W.shape, S.shape
    ((3, 3), (3, 3), (5000, 3))
    """
    model = FastICA(n_components, **options).set_output(transform="default").fit(X)
    sources = model.transform(X) if compute_sources else None
    results = [getattr(model, "whitening_", None), model._unmixing, sources]
    if return_X_mean:
        results.append(getattr(model, "mean_", None))
    if return_n_iter:
        results.append(model.n_iter_)
    return results
