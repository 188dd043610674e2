"""The fixed-point iteration exactly as published (Hyvarinen, 1999)."""

import math
from collections.abc import Iterator

import numpy as np

from .._core.linalg import polar, turns, unit_rows
from .._core.types import Array
from .driver import Driver, Step
from .objective import Objective, newton_update
from .solution import Solution


def all_at_once(objective: Objective, w: Array, driver: Driver) -> Solution:
    """Symmetric: all components step, and are then made orthogonal with none preferred."""
    return driver.run(symmetric_steps(objective, polar(w / np.abs(w).max())), tol=_just_below(driver.tol))


def one_by_one(objective: Objective, w: Array, driver: Driver) -> Solution:
    """Deflation: each component is kept orthogonal to those found before."""
    w = unit_rows(w)
    tol = _just_below(driver.tol)
    found = [driver.run(_unit_steps(objective, w, place), tol=tol, counted_from=0) for place in range(len(w))]
    return Solution(w, np.concatenate([each.unsettled for each in found]), objective.at(w).significance)


ALGORITHMS = {"symmetric": all_at_once, "deflation": one_by_one}


def symmetric_steps(objective: Objective, w: Array) -> Iterator[Step]:
    while True:
        point = objective.at(w)
        w = polar(newton_update(point.gz, point.dg, w))
        yield Step(w, turns(w, point.w), point)


def _unit_steps(objective: Objective, w: Array, place: int) -> Iterator[Step]:
    """They move w[place], in place."""
    found = w[:place]
    while True:
        point = objective.at(w[[place]])
        update = newton_update(point.gz, point.dg, point.w)
        update -= update @ found.conj().T @ found
        if not update.any():
            raise ValueError(f"fun is blind to component {place}: its fixed-point update is exactly zero.")
        w[place] = update / np.linalg.norm(update)
        yield Step(w, turns(w[[place]], point.w))


def _just_below(tol: float) -> float:
    """The published test is turn < tol, so that tol=0 asks for every one of max_iter steps."""
    return math.nextafter(tol, -math.inf)
