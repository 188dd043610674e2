"""FastICA's options, checked and turned into a fit."""

from dataclasses import replace
from typing import Any

import numpy as np

from . import _checks, _contrasts
from ._backends.output import check_columns
from ._backends.source import NO_ROWS, Source
from ._fit import Fit, check_size, whiten_and_solve
from ._linalg import unit_rows
from ._monitor import Monitor
from ._passes import Recording, Samples
from ._result import ICAResult, Whitening
from ._solvers import adaptive, complex_valued, rotation, shared_peaks, textbook
from ._solvers.state import Problem, Solution
from ._solvers.whitening import Axes, Components, confirm_white, principal_axes, reuse
from ._types import Algorithm, Array, Seed


def precision_for(tol: float) -> type:
    """Rounding in float32 tiles can turn a weak component by nearly 1e-9."""
    return np.float32 if tol >= 1e-9 else np.float64


class Plan:
    """How to find the rotation. The options are those of `fastica`."""

    def __init__(
        self,
        algorithm: Algorithm = "symmetric",
        fun: _contrasts.Fun = "auto",
        w_init: Any = None,
        tol: float = 1e-8,
        max_iter: int = 1000,
        textbook: bool = False,
        rng: Seed = 0,
    ) -> None:
        _checks.choice("algorithm", algorithm, ("symmetric", "deflation"))
        self.algorithm, self.textbook = algorithm, textbook
        self.tol, self.max_iter = _checks.stopping_rule(tol, max_iter)
        self.contrast, self.generator = _contrasts.resolve(fun), _checks.generator(rng)
        self.name = fun if isinstance(fun, str) else None
        if textbook and self.name == "adaptive":
            raise ValueError(
                "textbook=True is the plain iteration with a fixed contrast, so not fun='adaptive'."
            )
        _contrasts.gaussian_spread(self.contrast)  # tries a user's function before any long work
        if w_init is not None and not isinstance(w_init, ICAResult):
            w_init = _checks.matrix("w_init", w_init)
            _checks.independent_rows("w_init", w_init)
        self.w_init, self.label = w_init, f"{algorithm} {self.contrast.label}"
        self.dtype = precision_for(tol) if self.contrast.survives_float32 and not textbook else np.float64

    def fit(
        self, source: Source, n_components: Components, whiten: bool | Whitening, strict: bool = True
    ) -> Fit:
        if not isinstance(whiten, bool | np.bool_ | Whitening):
            raise ValueError(
                f"whiten={whiten!r}: pass True, False or a Whitening. Sources always have unit variance."
            )

        if source.is_complex and self.name in ("adaptive", "skew"):
            raise ValueError(
                f"fun={self.name!r} is for real data. For complex X use 'logcosh', 'exp' or 'cube'."
            )
        if isinstance(self.w_init, ICAResult):
            check_columns(source, len(self.w_init.mean), self.w_init.whitening.columns, "X")

        def solve(samples: Samples, axes: Axes, recording: Recording) -> Solution:
            return self.solve(samples, axes, source.runtime.monitor)

        if isinstance(whiten, Whitening) or not whiten or self.textbook:
            axes = _unscreened_axes(source, n_components, whiten, self.textbook)
            return Fit(axes, solve(source.pack(axes.projection(self.dtype)), axes, source), NO_ROWS)
        fit = whiten_and_solve(source, n_components, solve, self.dtype, self.contrast.bounded, strict)
        if len(fit.extremes) and self.name in ("auto", "adaptive") and not source.is_complex:
            solution = shared_peaks.unmix(source, fit.axes, fit.solution, fit.extremes, fit.outliers)
            return replace(fit, solution=solution)
        return fit

    def solve(self, samples: Samples, axes: Axes, monitor: Monitor) -> Solution:
        problem = Problem(samples, self.contrast, self.tol, self.max_iter, monitor)
        start = _start(self.w_init, axes, self.generator)
        if is_complex := np.iscomplexobj(axes.mean):
            problem = complex_valued.ComplexProblem.like(problem)
        if self.textbook:
            iterate = textbook.symmetric if self.algorithm == "symmetric" else textbook.deflation
            return iterate(problem, start)
        if is_complex:
            return complex_valued.solve(problem, unit_rows(start), self.algorithm)
        is_cold = not isinstance(self.w_init, ICAResult)
        solution = rotation.solve(problem, unit_rows(start), self.algorithm, is_cold)
        if self.name == "adaptive":
            return adaptive.refine(problem, solution)
        return adaptive.rescue(problem, solution) if self.name == "auto" else solution


def _unscreened_axes(source: Source, n_components: Components, whiten: bool | Whitening, exact: bool) -> Axes:
    n_components = _checks.components(n_components, source.n_columns)
    if isinstance(whiten, Whitening):
        check_columns(source, len(whiten.mean), whiten.columns, "X")
        if isinstance(n_components, int) and n_components > len(whiten.variances):
            raise ValueError(
                f"n_components={n_components}, but the given whitening has {len(whiten.variances)} axes."
            )
        return check_size(source, reuse(source, whiten.reduced(n_components)), None)
    if whiten:
        return check_size(source, principal_axes(source, n_components).first(n_components), n_components)
    if n_components not in (None, source.n_columns):
        raise ValueError(
            "With whiten=False there is no PCA, so n_components cannot reduce X. Select columns instead."
        )
    return confirm_white(source, exact)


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
