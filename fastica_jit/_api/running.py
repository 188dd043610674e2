"""From a plan to its result. Compiled code and the interpreter run the same source, to the same answer."""

import itertools

import numpy as np

from .._core.recording import Recording
from .._result.order import with_signs
from .._result.report import Finished
from .._result.stacked import follow
from .._runtime.progress import SOLVING
from .._solvers.driver import Driver
from .._solvers.stages import GIVEN
from .checkpoint import Checkpoint
from .compiled import Problems, can_compile, fit_stack, is_loaded, is_small
from .keeping import run_safely
from .plan import Plan
from .starts import EarlierStart

MANY_FITS = 100
"""Compiling a whole fit takes seconds, and saves milliseconds. So it waits for a loop of small fits."""

_small_fits = itertools.count(1)


def run(plan: Plan, recording: Recording, driver: Driver, checkpoint: Checkpoint | None = None) -> Finished:
    compiled = None if checkpoint else _run_compiled(plan, recording, driver)
    return compiled or run_safely(plan, recording, driver, checkpoint)


def _run_compiled(plan: Plan, recording: Recording, driver: Driver) -> Finished | None:
    runtime, p = recording.runtime, recording.n_columns
    if not plan.pca or recording.is_complex or not is_small(runtime, recording.n_rows, p):
        return None
    if not can_compile(plan.solver, driver) or not (is_loaded(plan.solver) or next(_small_fits) >= MANY_FITS):
        return None
    start = plan.start.rows(plan.pca.n_components or p, p)
    rows = recording.centred().take_all()
    if start is None or len(rows) < recording.n_rows or len(recording.seams):
        return None

    runtime.progress.enter(SOLVING)
    stack = Problems.like(recording, rows[None], np.array([len(rows)]))
    fitted = fit_stack(stack, start[None], plan.start.kind, plan.solver, plan.pca.screen, driver)
    if not fitted.is_done[0]:
        return None
    runtime.progress.count(round(fitted.fits.n_passes[0] * len(rows)))
    if isinstance(plan.start, EarlierStart):
        follow(plan.start.earlier.unmixing, fitted.fits, 0)
    result = fitted.result(0, plan.method, recording)
    if plan.start.kind == GIVEN:
        plan.start.on(result.whitening, result.n_components)  # refuses a mixing matrix
    return Finished(
        with_signs(result, recording, plan.method.sign), result.extraction_order[fitted.unsettled(0)]
    )
