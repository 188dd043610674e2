"""Symmetric FastICA, to convergence. When plain steps crawl, as they do on real data, a descent finishes."""

from collections.abc import Iterator

from .._core.linalg import polar
from .._core.types import Array
from . import coarse
from .descent import descent
from .driver import Driver, Step
from .fixed_point import plain_steps
from .objective import Objective
from .rotation import Rotation
from .solution import Solution


def converge(objective: Objective, start: Solution, driver: Driver) -> Solution:
    if not start.unsettled.any() or not driver.may_go_on:
        return start
    return driver.run(symmetric_steps(objective, start.w, driver.tol))


def symmetric_steps(objective: Objective, w: Array, tol: float, least_plain_steps: int = 0) -> Iterator[Step]:
    """Plain ones while they are quick, and then quasi-Newton ones. Turns near `tol` are exact."""
    n_steps = 0
    for step in plain_steps(objective, w, polar, least_plain_steps):
        n_steps += 1
        yield step
    w, may_be_coarse = step.w, step.turns.max() > coarse.NEAR
    del step  # with thousands of components, its matrices are as large as the data
    yield from descent(Rotation(objective, tol, n_steps).search(), objective.at(w, may_be_coarse))
