"""FastICA's options, checked and turned into a fit."""

import functools
from typing import Any

import numpy as np

from . import _checks, _contrasts
from ._backends.output import check_columns
from ._backends.source import Source
from ._fit import Arrangement, as_found, by_variance, following, report
from ._linalg import unit_rows
from ._monitor import Monitor
from ._passes import Samples
from ._prepare.prepared import Prepared
from ._prepare.stage import prepare
from ._prepare.whitening import Axes, Components, confirm_white, reuse
from ._result import ICAResult, Whitening
from ._solvers import adaptive, blind_spots, complex_valued, rotation, shared_peaks, textbook
from ._solvers.state import Problem, Solution
from ._types import Algorithm, Array, Seed

CONTINUE = "To continue from an earlier fit, pass its result as w_init."
NEARLY_ORTHOGONAL = 0.1
"""A cosine that is above the sampling error of a few thousand rows."""
ONE_IN_A_MILLION = 1e-6
"""How often a random start may be taken for a mixing matrix."""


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
            if w_init.shape[0] == w_init.shape[1]:  # any other shape is refused once the rank is known
                _checks.independent_rows("w_init", w_init)
        self.w_init, self.label = w_init, f"{algorithm} {self.contrast.label}"
        self.dtype = precision_for(tol) if self.contrast.survives_float32 and not textbook else np.float64

    def solve(self, samples: Samples, axes: Axes, monitor: Monitor) -> Solution:
        problem = Problem(samples, self.contrast, self.tol, self.max_iter, monitor)
        start = self._start(axes)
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
        return blind_spots.rescue(problem, solution) if self.name == "auto" else solution

    def run(
        self, source: Source, n_components: Components, whiten: bool | Whitening, screen: bool
    ) -> ICAResult:
        """All that `fastica` does with the opened data."""
        self._check_against(source)
        prepared = self._prepare(source, n_components, whiten, _checks.flag("screen", screen))
        if isinstance(self.w_init, np.ndarray):
            _check_is_no_mixing(self.w_init, prepared.axes)
        solution = self.solve(prepared.samples, prepared.axes, source.runtime.monitor)
        if self.name in ("auto", "adaptive") and not (self.textbook or source.is_complex):
            solution = shared_peaks.unmix(prepared.samples, solution)
        return report(source, prepared, solution, self.label, arrange=self._arrangement())

    def _check_against(self, source: Source) -> None:
        if source.is_complex and self.name in ("adaptive", "skew"):
            raise ValueError(
                f"fun={self.name!r} is for real data. For complex X use 'logcosh', 'exp' or 'cube'."
            )
        if isinstance(self.w_init, ICAResult):
            check_columns(source, len(self.w_init.mean), self.w_init.whitening.columns, "X")

    def _prepare(
        self, source: Source, n_components: Components, whiten: bool | Whitening, screen: bool
    ) -> Prepared:
        if not isinstance(whiten, bool | np.bool_ | Whitening):
            raise ValueError(
                f"whiten={whiten!r}: pass True, False or a Whitening. Sources always have unit variance."
            )
        if whiten and not isinstance(whiten, Whitening):
            return prepare(source, n_components, screen and not self.textbook, self.dtype)
        n_components, recording = _checks.components(n_components, source.n_columns), source.centred()
        if isinstance(whiten, Whitening):
            check_columns(source, len(whiten.mean), whiten.columns, "X")
            if isinstance(n_components, int) and n_components > len(whiten.variances):
                raise ValueError(
                    f"n_components={n_components}, but the given whitening has {len(whiten.variances)} axes."
                )
            axes = reuse(recording, whiten.reduced(n_components))
            _checks.rows_suffice(len(axes.matrix), source.n_rows, source.n_columns)
        elif n_components in (None, source.n_columns):
            axes = confirm_white(recording, exact=self.textbook)
        else:
            raise ValueError(
                "With whiten=False there is no PCA, so n_components cannot reduce X. Select columns instead."
            )
        return Prepared(recording, axes, self.dtype)

    def _arrangement(self) -> Arrangement:
        if self.textbook:
            return as_found
        if isinstance(self.w_init, ICAResult):
            return functools.partial(following, self.w_init)
        return by_variance

    def _start(self, axes: Axes) -> Array:
        w_init, (k, p) = self.w_init, axes.matrix.shape
        if w_init is None:
            return axes.random_start(self.generator)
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
                + (f" It looks like an unmixing matrix. {CONTINUE}" if w_init.shape == (k, p) else "")
            )
        if np.iscomplexobj(w_init) and not np.iscomplexobj(axes.mean):
            raise TypeError("w_init is complex, but X is real.")
        return w_init.astype(axes.mean.dtype)


def _check_is_no_mixing(w_init: Array, axes: Axes) -> None:
    """Whitening makes the columns of a mixing matrix orthogonal. It hardly ever does so to any other."""
    k, p = axes.matrix.shape
    if w_init.shape != (p, k):
        return
    if k == p:
        by_chance = min(NEARLY_ORTHOGONAL, ONE_IN_A_MILLION ** (2 / max(k * (k - 1), 1)))
        if not _obliqueness(axes.matrix @ w_init) < min(by_chance, _obliqueness(w_init) / 3):
            return
    raise ValueError(
        f"w_init looks like a mixing matrix of X, but must be a start of shape {(k, k)} in whitened space. "
        + CONTINUE
    )


def _obliqueness(matrix: Array) -> float:
    """The largest cosine between two columns."""
    columns = unit_rows(matrix.T)
    return np.abs(columns @ columns.conj().T - np.eye(len(columns))).max()
