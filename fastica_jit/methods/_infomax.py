"""Infomax (Bell and Sejnowski, 1995) and extended Infomax (Lee, Girolami and Sejnowski, 1999)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .. import _checks
from .._backends.runtime import Memory
from .._contrasts import LogCosh
from .._fastica import precision_for
from .._fit import opened, report
from .._linalg import unit_rows
from .._monitor import Callback
from .._prepare.stage import prepare
from .._prepare.whitening import Components
from .._result import ICAResult
from .._solvers import likelihood
from .._solvers.densities import shape_significance
from .._solvers.rough import rough_fastica
from .._solvers.state import Point, Problem, Solution
from .._types import Array, Data, Seed


def infomax(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    extended: bool = True,
    textbook: bool = False,
    tol: float = 1e-8,
    max_iter: int = 1000,
    rng: Seed = 0,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
) -> ICAResult:
    """Maximum likelihood ICA. Unlike FastICA's, the sources need not be exactly uncorrelated.

    Parameters
    ----------
    X : data of shape (n, p)
    n_components : int, float or None
    extended : bool
        Choose a peaked or a flat density for each source. False is the logistic density alone,
        which cannot separate flat sources.
    textbook : bool
        Follow the natural gradient from a random start, in place of preconditioned L-BFGS.
    screen, tol, max_iter, rng, workers, memory, progress, callback : optional
        As for `fastica`.

    Returns
    -------
    ICAResult

    Examples
    --------
    >>> import fastica_jit, numpy as np
    >>> X = np.random.default_rng(0).laplace(size=(5000, 3))
    >>> fastica_jit.amari_distance(infomax(X).unmixing, np.eye(3)) < 0.03
    True
    """
    (tol, max_iter), generator = _checks.stopping_rule(tol, max_iter), _checks.generator(rng)
    # The logistic density's score is tanh(y / 2).
    contrast, prior = (
        (LogCosh(), likelihood.extended_prior) if extended else (LogCosh(0.5), likelihood.plain_prior)
    )
    with opened(X, workers, memory, progress, callback) as source:
        prepared = prepare(source, n_components, screen, precision_for(tol))
        samples, start = prepared.samples, prepared.axes.random_start(generator)
        problem = Problem(samples, contrast, tol, max_iter, source.runtime.monitor)
        if textbook:
            solution = _natural_gradient(problem, start, prior)
        else:
            scale = 1 if extended else 2  # the logistic density is that much wider
            solution = likelihood.maximize(problem, scale * rough_fastica(samples, start).w, prior)
        w = unit_rows(solution.w)
        solution = replace(solution, w=w, significance=shape_significance(samples, w))
        return report(source, prepared, solution, "infomax extended" if extended else "infomax logistic")


def _natural_gradient(
    problem: Problem, w: Array, choose_prior: Callable[[Point], likelihood.Prior]
) -> Solution:
    """w <- w + rate (I - E[g(y) y']) w over all samples, with the rate halved when the loss rises."""
    point, rate, n_iter = problem.at(w), 0.5, 0
    while True:
        prior = choose_prior(point)
        here = likelihood.slope(point, prior)
        turn, n_iter = (here.gradient**2).sum(axis=1) / 2, n_iter + 1
        problem.monitor.step(point.w, turn.max())
        if turn.max() <= problem.tol or not problem.may_go_on(n_iter):
            return Solution.near(point, point.w, problem.is_moving(turn), n_iter)
        trial = problem.at(point.w - rate * here.gradient @ point.w)
        overshot = np.vdot(likelihood.slope(trial, prior).gradient + here.gradient, here.gradient) < 0
        point, rate = (point, rate / 2) if overshot else (trial, min(1.05 * rate, 2.0))
