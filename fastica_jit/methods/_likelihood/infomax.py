"""Infomax (Bell and Sejnowski, 1995) and extended Infomax (Lee, Girolami and Sejnowski, 1999)."""

from dataclasses import replace
from typing import NamedTuple

from ..._backends.opening import opened_real
from ..._contrasts import LogCosh
from ..._core import checks
from ..._core.contrast import Contrast
from ..._core.linalg import unit_rows
from ..._core.types import Components, Data, Seed, Sign
from ..._prepare.preparing import precision_for, prepare
from ..._result import ICAResult
from ..._result.report import Method, report
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.densities import shape_significance
from ..._solvers.driver import Callback, Driver
from ..._solvers.likelihood import ExtendedLikelihood, Likelihood, natural_gradient_steps
from ..._solvers.objective import Objective
from ..._solvers.stages import rough_fastica


class _Variant(NamedTuple):
    name: str
    contrast: Contrast
    loss: type[Likelihood]
    spread: float
    """About the standard deviation of its density."""


EXTENDED = _Variant("infomax extended", LogCosh(), ExtendedLikelihood, 1)
LOGISTIC = _Variant("infomax logistic", LogCosh(0.5), Likelihood, 2)


def infomax(
    X: Data,
    n_components: Components = None,
    *,
    screen: bool = True,
    sign: Sign = "mixing",
    extended: bool = True,
    textbook: bool = False,
    tol: float | None = None,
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
        Follow the natural gradient from a random start, in place of quasi-Newton steps.
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback : optional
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
    generator = checks.generator(rng)
    variant = EXTENDED if extended else LOGISTIC
    method = Method(variant.name, sign=sign)
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    with opened_real(X, runtime) as recording:
        prepared = prepare(recording, n_components, screen, precision_for(driver.tol, variant.contrast))
        samples = prepared.samples
        start = prepared.axes.random_start(generator)
        objective = Objective(samples, variant.contrast)
        loss = variant.loss(objective, driver.begin(driver.tol))
        if textbook:
            steps = natural_gradient_steps(loss, objective.at(start))
        else:
            steps = iter(loss.descent_from(variant.spread * rough_fastica(samples, start).w))
        solution = driver.run(steps)
        w = unit_rows(solution.w)
        solution = replace(solution, w=w, significance=shape_significance(samples, w))
        return report(prepared, solution, driver.course, method)
