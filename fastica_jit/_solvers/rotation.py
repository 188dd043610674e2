"""The default solver: subsamples first, then all rows, then the test for false solutions."""

from dataclasses import replace

import numpy as np

from .._linalg import polar
from .._types import Algorithm, Array
from . import deflation, saddles, symmetric
from .state import Problem, Solution
from .subsamples import ladder

STEPS_PER_RUNG = 60


def solve(problem: Problem, start: Array, algorithm: Algorithm, cold: bool) -> Solution:
    """The rotation that separates white samples. A start that is not `cold` goes straight to all rows."""
    w, n_iter, k = polar(start), 0, len(start)
    rungs = ladder(problem.samples) if cold else []
    quick = replace(problem, samples=rungs[0]) if rungs else problem

    # Deflation starts from a rough symmetric solution, so that it can take the clearest sources first.
    warm_up = rungs or ([problem.samples] if algorithm == "deflation" and cold else [])
    bend, smaller = None, None
    for rung in warm_up:
        allowed = min(STEPS_PER_RUNG, problem.max_iter // 2 - n_iter)
        if allowed < 1 or problem.monitor.stopped:
            break
        # A subsample's optimum is off by about k / n anyway, and one step from there gains all there is.
        tol = min(1e-2, 4 * k / smaller.n if smaller else 0.25 * k / rung.n)
        rough = symmetric.converge(replace(problem, samples=rung, tol=tol, max_iter=allowed), w, cold)
        w, bend, n_iter, smaller, cold = rough.w, rough.bend, n_iter + rough.n_iter, rung, False

    def finish(problem: Problem, w: Array, bend: Array | None = None, cold: bool = False) -> Solution:
        if algorithm == "symmetric":
            return symmetric.converge(problem, w, cold)
        strength = np.abs(problem.at(w).bend if bend is None else bend)
        return deflation.converge(problem, w[np.argsort(-strength, kind="stable")])

    if problem.monitor.stopped:
        return Solution(w, np.ones(k, bool), np.full(k, np.inf), n_iter)
    solution = finish(replace(problem, max_iter=problem.max_iter - n_iter), w, bend, cold)
    return saddles.escape(problem, quick, replace(solution, n_iter=n_iter + solution.n_iter), finish)
