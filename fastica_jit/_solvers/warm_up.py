"""From a start that is far from any answer, to near one. Most of the way is made on subsamples."""

from dataclasses import replace

import numpy as np

from .._core import rules
from .._core.types import Array
from .driver import Driver
from .objective import Objective
from .solution import Solution
from .symmetric import symmetric_steps

STEPS_PER_RUNG = 60
FAINT = 3.0
"""In standard errors. Even a random mixture of real, dependent sources stands out by more."""


def before_symmetric(objective: Objective, start: Solution, driver: Driver) -> Solution:
    """Short data has no subsamples, and is solved outright."""
    if ladder := _long_enough(objective.ladder, start.w):
        return _climb(ladder, start, driver)
    take_off = rules.take_off(objective.samples.n, len(start.w))
    return driver.run(symmetric_steps(objective, start.w, driver.tol, take_off))


def before_deflation(objective: Objective, start: Solution, driver: Driver) -> Solution:
    """A rough symmetric solution, which shows the clearest components."""
    return _climb(_long_enough(objective.ladder, start.w) or [objective], start, driver)


def _long_enough(ladder: list[Objective], w: Array) -> list[Objective]:
    """An even mixture of k independent sources is so nearly Gaussian that it takes k^2 rows to find one."""
    long = [rung for rung in ladder if rung.samples.n >= len(w) ** 2]
    if len(long) < len(ladder) and np.median(ladder[0].at(w, may_be_coarse=True).significance) < FAINT:
        return long
    return ladder


def _climb(ladder: list[Objective], start: Solution, driver: Driver) -> Solution:
    # A subsample's optimum is off by about k / n anyway, and one step from there gains all there is.
    errors = [len(start.w) / rung.samples.n for rung in ladder]
    tols = [errors[0] / 4, *(4 * error for error in errors)]
    w = start.w
    bend = start.bend
    least_plain_steps = rules.TAKE_OFF_STEPS
    for rung, tol in zip(ladder, map(rules.rough_tol, tols)):
        most_steps = min(STEPS_PER_RUNG, driver.max_iter // 2 - driver.n_iter)  # half is kept for all rows
        if most_steps < 1 or not driver.may_go_on:
            break
        steps = symmetric_steps(rung, w, tol, least_plain_steps)
        rough = driver.run(steps, tol=tol, most_steps=most_steps, on_subsample=True)
        w, bend = rough.w, rough.bend
        least_plain_steps = 0
    return replace(start, w=w, bend=bend)
