"""From a plan to its result: the quick way as far as that leads, and the general one from there."""

from typing import NamedTuple

import numpy as np

from .._core.recording import NO_ROWS, Recording
from .._core.types import Array
from .._kernels.small.maps import WHITE
from .._prepare.prepared import Prepared
from .._result import ICAResult
from .._result.order import with_signs
from .._result.report import assemble
from .._result.stacked import follow, result_at, whitening_at
from .._small.attempt import Stack, is_small
from .._small.doubts import RESTART, RESUME
from .._small.tried import Tried
from .._solvers.driver import Driver
from .._solvers.solution import Solution
from .plan import Plan
from .starts import EarlierStart


class Finished(NamedTuple):
    result: ICAResult
    moving: Array
    """The components that have not converged."""


def run(plan: Plan, recording: Recording, driver: Driver) -> Finished:
    recipe = plan.recipe
    runtime, p = recording.runtime, recording.n_columns
    if recipe is None or driver.is_watched or not is_small(runtime, recording.n_rows, p):
        return run_generally(plan, recording, driver)
    start = plan.start.rows(recipe.n_components or p, p)
    rows = recording.centred().take_all()
    if start is None or not is_small(runtime, len(rows), p):  # masked rows do not count
        return run_generally(plan, recording, driver)

    stack = Stack.like(recording, rows[None], np.array([len(rows)]))
    tried = Tried.on(stack, start[None], plan.start.kind, recipe, driver)
    return run_after(tried, 0, plan, recording, driver)


def run_after(tried: Tried, index: int, plan: Plan, recording: Recording, driver: Driver) -> Finished:
    """The rest of a fit that has been tried the quick way."""
    fits, verdict, method = tried.fits, tried.verdicts[index], plan.method
    recording.runtime.progress.count(round(fits.n_passes[index] * recording.n_rows))
    if verdict == RESTART:
        return run_generally(plan, recording, driver)
    if plan.start.kind == WHITE:
        plan.start.on(whitening_at(fits, index))  # refuses a mixing matrix
    if verdict == RESUME:
        prepared = Prepared(recording.centred(), whitening_at(fits, index), np.float32)
        return _finished(prepared, tried.finish(index, prepared, driver), driver, plan)
    if isinstance(plan.start, EarlierStart):
        follow(plan.start.earlier.unmixing, fits, index)
    whitening = whitening_at(fits, index, recording.names, recording.dimension)
    result = result_at(fits, index, whitening, method.name, method.algorithm, method.fun)
    return Finished(with_signs(result, recording, method.sign), NO_ROWS)


def run_generally(plan: Plan, recording: Recording, driver: Driver) -> Finished:
    prepared = plan.prepare(recording)
    solution = plan.solver.solve(prepared.samples, plan.start.on(prepared.axes), driver)
    return _finished(prepared, solution, driver, plan)


def _finished(prepared: Prepared, solution: Solution, driver: Driver, plan: Plan) -> Finished:
    result = assemble(prepared, solution, driver.course, plan.method)
    return Finished(result, result.extraction_order[solution.unsettled])
