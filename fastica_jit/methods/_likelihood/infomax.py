"""Infomax (Bell and Sejnowski, 1995) and extended Infomax (Lee, Girolami and Sejnowski, 1999)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..._api.checkpoint import Checkpoint
from ..._api.keeping import run_safely
from ..._backends.opening import opened_real
from ..._contrasts import LogCosh
from ..._core import checks
from ..._core.contrast import Contrast
from ..._core.linalg import unit_rows
from ..._core.recording import Recording
from ..._core.types import Array, Components, Data, Path, Seed, Sign
from ..._prepare.prepared import Prepared
from ..._prepare.preparing import precision_for, prepare
from ..._result import ICAResult
from ..._result.report import Finished, Method, finished, unfinished, with_warnings
from ..._runtime.budget import Memory
from ..._runtime.runtime import Runtime
from ..._solvers.densities import shape_significance
from ..._solvers.driver import Callback, Driver
from ..._solvers.likelihood import ExtendedLikelihood, Likelihood, natural_gradient_steps
from ..._solvers.objective import Objective
from ..._solvers.position import Position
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
    checkpoint: Path | None = None,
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
    screen, sign, tol, max_iter, rng, workers, memory, progress, callback, checkpoint : optional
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
    variant = EXTENDED if extended else LOGISTIC
    runtime = Runtime(workers, memory, progress)
    driver = Driver(tol, max_iter, callback, runtime.progress)
    precision = precision_for(driver.tol, variant.contrast)
    preparation = functools.partial(prepare, n_components=n_components, screen=screen, precision=precision)
    fit = _Infomax(preparation, variant, textbook, checks.generator(rng), Method(variant.name, sign=sign))
    options = {"n_components": n_components, "screen": screen, "sign": sign, "tol": tol, "rng": rng}
    file = Checkpoint.at(checkpoint, "infomax", extended=extended, textbook=textbook, **options)
    with opened_real(X, runtime) as recording:
        return with_warnings(run_safely(fit, recording, driver, file), driver.was_stopped, fit.method)


@dataclass(frozen=True)
class _Infomax:
    prepare: Callable[[Recording], Prepared]
    variant: _Variant
    is_textbook: bool
    generator: np.random.Generator
    method: Method

    def solve(self, prepared: Prepared, driver: Driver, state: Position | None) -> Finished:
        samples = prepared.samples
        w = state.w if state else self._start(prepared)
        objective = Objective(samples, self.variant.contrast)
        loss = self.variant.loss(objective, driver.begin(driver.tol))
        steps = natural_gradient_steps(loss, objective.at(w)) if self.is_textbook else loss.descent_from(w)
        solution = driver.run(steps)
        w = unit_rows(solution.w)
        solution = replace(solution, w=w, significance=shape_significance(samples, w))
        return finished(prepared, solution, driver.course, self.method)

    def state(self, driver: Driver) -> Position | None:
        return driver.position

    def estimate(self, prepared: Prepared, driver: Driver, state: Position) -> ICAResult:
        return unfinished(prepared, unit_rows(state.w), driver.course, self.method)

    def _start(self, prepared: Prepared) -> Array:
        random = prepared.axes.random_start(self.generator)
        return random if self.is_textbook else self.variant.spread * rough_fastica(prepared.samples, random).w
