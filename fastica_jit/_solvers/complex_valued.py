"""Complex FastICA for circular and non-circular sources (Novey and Adali, 2008), with contrast G(|y|)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._linalg import complex_products, gram_schmidt, polar, real_form
from .._passes import ComplexScore, Moments
from .._types import Algorithm, Array
from . import fixed_point, saddles
from .state import Point, Problem, Solution


@dataclass(frozen=True)
class ComplexProblem(Problem):
    pseudo_covariance: Array
    """E[z z^T], which is 0 for circular data."""

    @classmethod
    def like(cls, problem: Problem) -> Self:
        products = problem.samples.reduce(Moments()).products / problem.samples.n
        return cls(**vars(problem), pseudo_covariance=complex_products(products)[1])

    def at(self, w: Array) -> Point:
        n, gz, slopes = self.samples.reduce(ComplexScore(real_form(w), self.contrast))
        dg, cross = slopes[0] / n, (slopes[1] + 1j * slopes[2]) / n
        gz = complex_products(gz / n)[0] - cross[:, None] * (w @ self.pseudo_covariance).conj()
        return Point(self, w, gz, dg, np.full(len(w), np.nan), dg - np.vecdot(w, gz).real)

    def significance(self, bend: Array) -> Array:
        # For complex Gaussians the bend varies about half as much, over twice as many real dimensions.
        return super().significance(bend) * 2**0.5


def solve(problem: Problem, start: Array, algorithm: Algorithm) -> Solution:
    def symmetric(problem: Problem, w: Array) -> Solution:
        return fixed_point.iterate(problem, polar(w), polar, cold=True, persist=True)

    if algorithm == "symmetric":
        return saddles.escape(problem, problem, symmetric(problem, start), symmetric)
    loose = replace(problem, tol=max(problem.tol, 1e-4), max_iter=max(1, problem.max_iter // 2))
    rough = saddles.escape(loose, loose, symmetric(loose, start), symmetric)
    if not problem.may_go_on(rough.n_iter):
        return replace(rough, unsettled=np.ones(len(start), bool))
    rest, clearest_first = (
        replace(problem, max_iter=problem.max_iter - rough.n_iter),
        np.argsort(-np.abs(rough.bend)),
    )
    solution = fixed_point.iterate(rest, rough.w[clearest_first], gram_schmidt, cold=False, persist=True)
    return replace(solution, n_iter=rough.n_iter + solution.n_iter)
