"""The main function."""

from typing import Any

import numpy as np

from . import _checks, _contrasts
from ._backends.output import check_columns
from ._backends.runtime import Memory
from ._backends.source import NO_ROWS, Source
from ._fit import Fit, kept_axes, opened, report, whiten_and_solve
from ._linalg import unit_rows
from ._monitor import Callback
from ._passes import Samples
from ._result import ICAResult, Whitening
from ._solvers import rotation
from ._solvers import textbook as plain
from ._solvers.state import Problem, Solution
from ._solvers.whitening import Axes, Components, confirm_white, principal_axes, reuse
from ._types import Algorithm, Array, Data, Seed

FLOAT32_TOL = 1e-9
"""Rounding in float32 tiles can turn a weak component by nearly this much."""


def fastica(
    X: Data,
    n_components: Components = None,
    *,
    algorithm: Algorithm = "symmetric",
    fun: _contrasts.Fun = "auto",
    whiten: bool | Whitening = True,
    w_init: Any = None,
    tol: float = 1e-8,
    max_iter: int = 1000,
    textbook: bool = False,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """Separate linearly mixed, independent, non-Gaussian sources.

    Parameters
    ----------
    X : data of shape (n_samples, n_features)
        A real or complex array of any type and layout, a masked array, a frame, a sparse matrix, a
        memory map, an HDF5 or Zarr dataset, a Dask or GPU array, or a list of recordings with the
        same channels. It is never changed.
    n_components : int, float or None
        A count, or a share of the variance between 0 and 1, to which PCA reduces the data first.
        None keeps the rank.
    algorithm : {"symmetric", "deflation"}
        Estimate all components alike, or each one orthogonal to those before it.
    fun : str, LogCosh, Exp or callable
        The contrast: "logcosh", "exp", "cube" or "skew". "adaptive" fits each component's own score
        function, and may leave the sources slightly correlated. "auto" is logcosh, with fitted scores
        only where logcosh is blind. A callable takes y of shape (k, m) and returns g(y) and g'(y).
    whiten : bool or Whitening
        False says that X is white already, which is checked. A `Whitening` is reused.
    w_init : array of shape (k, k), or ICAResult, optional
        A start in whitened space, or an earlier result on the same channels.
    tol : float
        The largest 1 - |cos| by which one more plain step may turn a component.
    max_iter : int
        The most steps; in deflation, for each component.
    textbook : bool
        Run only the published iteration: all samples, float64, no safeguards and no reordering.
    rng : int, Generator or None
        Seeds the start. The same call gives the same answer; None draws fresh entropy.
    workers : int, optional
        Threads; by default, all that the process may use. The answer does not depend on it.
    memory : int or str, optional
        A bound on what the fit allocates, in bytes or as text like "256 MB".
        By default, 80% of what is free.
    progress : bool, optional
        By default a bar appears after two seconds, on a terminal or in a notebook.
    callback : callable, optional
        Called with an `Iteration` after each step. Returning True stops the fit.

    Returns
    -------
    ICAResult

    Warns
    -----
    ConvergenceWarning
        If some components have not converged, or all look Gaussian.

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> sources = np.random.default_rng(0).laplace(size=(10_000, 3))
    >>> mixing = np.array([[1, 1, 1], [0.5, 2, 1], [1.5, 1, 2]])
    >>> result = fastica(sources @ mixing.T)
    >>> fastica_jit.amari_distance(result.unmixing, mixing) < 0.02
    True
    """
    _checks.choice("algorithm", algorithm, ("symmetric", "deflation"))
    tol, max_iter = _checks.non_negative("tol", tol), _checks.count("max_iter", max_iter)
    contrast, generator = _contrasts.resolve(fun), _checks.generator(rng)
    _contrasts.gaussian_spread(contrast)  # tries a user's function before any long work
    if not isinstance(whiten, bool | np.bool_ | Whitening):
        raise ValueError(
            f"whiten={whiten!r}: pass True, False or a Whitening. Sources always have unit variance."
        )
    if w_init is not None and not isinstance(w_init, ICAResult):
        w_init = _checks.matrix("w_init", w_init)
        _checks.independent_rows("w_init", w_init)
    dtype = np.float32 if not textbook and tol >= FLOAT32_TOL and contrast.survives_float32 else np.float64

    with opened(X, workers, memory, progress, callback, allow_complex=True) as source:

        def solve(samples: Samples, axes: Axes) -> Solution:
            problem = Problem(samples, contrast, tol, max_iter, source.runtime.monitor)
            start = _start(w_init, axes, generator)
            if textbook:
                return (plain.symmetric if algorithm == "symmetric" else plain.deflation)(problem, start)
            return rotation.solve(
                problem, unit_rows(start), algorithm, cold=not isinstance(w_init, ICAResult)
            )

        if isinstance(whiten, Whitening) or not whiten or textbook:
            axes = _unscreened_axes(source, n_components, whiten, textbook)
            fit = Fit(axes, solve(source.pack(axes.projection(dtype)), axes), NO_ROWS)
        else:
            fit = whiten_and_solve(source, n_components, solve, dtype, contrast.bounded)
        return report(source, fit, sort=not textbook, sign=not textbook)


def _unscreened_axes(
    source: Source, n_components: Components, whiten: bool | Whitening, textbook: bool
) -> Axes:
    n_components = _checks.components(n_components, source.n_columns)
    if isinstance(whiten, Whitening):
        check_columns(source, len(whiten.mean), whiten.columns, "X")
        if isinstance(n_components, int) and n_components > len(whiten.variances):
            raise ValueError(
                f"n_components={n_components}, but the given whitening has {len(whiten.variances)} axes."
            )
        return kept_axes(source, reuse(source, whiten.reduced(n_components)), None)
    if whiten:
        return kept_axes(source, principal_axes(source, n_components), n_components)
    if n_components not in (None, source.n_columns):
        raise ValueError(
            "With whiten=False there is no PCA, so n_components cannot reduce X. Select columns instead."
        )
    return confirm_white(source, exact=textbook)


def _start(w_init: Any, axes: Axes, generator: np.random.Generator) -> Array:
    k, p = axes.matrix.shape
    if w_init is None:
        start = generator.standard_normal((k, k))
        return start + 1j * generator.standard_normal((k, k)) if np.iscomplexobj(axes.mean) else start
    if isinstance(w_init, ICAResult):
        if w_init.unmixing.shape != (k, p):
            raise ValueError(
                f"w_init has unmixing of shape {w_init.unmixing.shape}, but this fit needs {(k, p)}."
            )
        w_init = w_init.unmixing[w_init.extraction_order] @ axes.inverse
        _checks.independent_rows("On this data, w_init", w_init)
    if w_init.shape != (k, k):
        raise ValueError(
            f"w_init must have shape {(k, k)}, for {k} components in whitened space, not {w_init.shape}."
        )
    if np.iscomplexobj(w_init) and not np.iscomplexobj(axes.mean):
        raise TypeError("w_init is complex, but X is real.")
    return w_init.astype(axes.mean.dtype)
