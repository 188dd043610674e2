"""Symmetric FastICA. Plain steps go on while they are quick; when they crawl, a descent finishes.

From afar, most of the way is made on growing subsamples.
"""

from .._compiler.formulas import formula
from .._compiler.jit import compiled_form_of, control
from .._compiler.records import record
from .._core.linalg import count, flags, on_host
from .._core.types import Array, Scalar
from .driver import Run, SilentDriver
from .fixed_point import plain_steps
from .objective import Objective, Point
from .rotation import descend
from .rotation_of_few import descend_with_few
from .solution import Solution, count_unsought, starting_at
from .subsamples import first_stride, thinned

TAKE_OFF_STEPS = 10
"""The first plain steps from afar gain little, and must not be taken for a crawl."""
FEW_ROWS, LONG_TAKE_OFF = 100, 20
"""With n < FEW_ROWS * k there are many shallow optima. Plain steps leap out of those, a descent cannot."""
STEPS_PER_SUBSAMPLE = 60
LOOSEST_TOL = 1e-2
FAINT_START = 3.0
"""In standard errors. Even a random mixture of real, dependent sources stands out by more."""


@record
class Symmetric:
    def approach(self, objective: Objective, w: Array, driver: SilentDriver) -> Solution:
        """From afar. Short data has no subsamples, and is solved outright."""
        first, stride = first_subsample(objective, w)
        if first is not objective:
            return climb(objective, first, stride, w, driver)
        least_steps = LONG_TAKE_OFF if objective.samples.n < FEW_ROWS * w.shape[1] else TAKE_OFF_STEPS
        return _settle(objective, w, least_steps, driver.begin(driver.tol))

    def converge(self, objective: Objective, start: Solution, driver: SilentDriver) -> Solution:
        if not count(start.unsettled) or not driver.may_go_on:
            return start
        return _settle(objective, start.w, 0, driver.begin(driver.tol))


@control
def _settle(objective: Objective, w: Array, least_plain_steps: int, run: Run) -> Solution:
    n_before = run.n_iter
    if objective.has_gradient:  # the others do their own arithmetic, in NumPy
        w = objective.samples.beside(w)
    step = plain_steps(objective, w, False, least_plain_steps, run)
    if run.is_over:
        found = run.solution(step)
    else:
        point = objective.at(step.w, may_be_coarse=step.point is not None and step.point.is_coarse)
        found = _descend(objective, point, run, run.n_iter - n_before)
    found.w = on_host(found.w)
    return found


def _descend(objective: Objective, point: Point, run: Run, n_steps: int) -> Solution:
    if count_unsought(point.w):
        return descend_with_few(objective, point, run, n_steps)
    return _descend_with_all(objective, point, run, n_steps)


@compiled_form_of(_descend)
def _descend_with_all(objective: Objective, point: Point, run: Run, n_steps: int) -> Solution:
    return descend(objective, point, run, n_steps, only_downhill=False)


@control
def roughly(objective: Objective, w: Array, driver: SilentDriver) -> Solution:
    """From afar, far enough to show which components are the clearest."""
    first, stride = first_subsample(objective, w)
    return climb(objective, first, stride, w, driver)


@control
def first_subsample(objective: Objective, w: Array) -> tuple[Objective, int]:
    """As `thinned`. An even mixture of k independent sources is so nearly Gaussian that it takes k^2 rows."""
    first, stride = thinned(objective, first_stride(objective.samples.n, objective.samples.width))
    least_rows = w.shape[1] ** 2
    if (
        first is not objective
        and first.samples.n < least_rows
        and _are_mostly_faint(first.at(w, True).significance)
    ):
        while first is not objective and first.samples.n < least_rows:
            first, stride = thinned(objective, stride)
    return first, stride


@formula
def _are_mostly_faint(significance: Array) -> Scalar:
    return 2 * (significance < FAINT_START).sum() > significance.size


@control
def climb(objective: Objective, first: Objective, stride: int, w: Array, driver: SilentDriver) -> Solution:
    """A rough solution on the `first` samples, and on each further subsample.

    A subsample's optimum is off by a turn of about k / n, and one step from there gains all there is.
    """
    rough, subsample = starting_at(w), first
    tol, least_steps = w.shape[1] / first.samples.n / 4, TAKE_OFF_STEPS
    while driver.may_go_on and driver.n_iter < driver.max_iter // 2:  # half is kept for all rows
        most_steps = min(STEPS_PER_SUBSAMPLE, driver.max_iter // 2 - driver.n_iter)
        rough = _settle(
            subsample, rough.w, least_steps, driver.begin(min(tol, LOOSEST_TOL), True, most_steps)
        )
        tol, least_steps = 4 * w.shape[1] / subsample.samples.n, 0
        subsample, stride = thinned(objective, stride)
        if subsample is objective:
            break
    rough.unsettled = flags(w, True)
    return rough
