"""The reporting phase: from a solution in whitened space to the user's result."""

import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .._core import checks
from .._core.checks import ConvergenceWarning
from .._core.contrast import Contrast
from .._core.types import Algorithm, Array, Sign
from .._prepare.prepared import Prepared
from .._solvers.driver import Course
from .._solvers.solution import Solution
from . import ICAResult, Whitening, listed
from .gaussian import find_gaussian
from .order import Arrangement, by_variance, with_signs

ALL_GAUSSIAN = (
    "No component can be told from Gaussian noise, so the rotation is arbitrary. "
    "ICA needs non-Gaussian sources, and enough samples to show it."
)


@dataclass(frozen=True)
class Method:
    """How a method's solutions are reported."""

    name: str
    algorithm: Algorithm | None = None
    fun: Contrast | None = None
    arrange: Arrangement = by_variance
    find_gaussian: Callable[[Prepared, Solution], Array] = find_gaussian
    all_gaussian: str = ALL_GAUSSIAN
    """The warning for when that finds every component."""
    sign: Sign = "mixing"

    def __post_init__(self) -> None:
        checks.sign_suits(self.sign)


def report(prepared: Prepared, solution: Solution, course: Course, method: Method) -> ICAResult:
    """The result, with a warning if it should not be trusted."""
    result = assemble(prepared, solution, course, method)
    if not course.was_stopped:
        caution(result, result.extraction_order[solution.unsettled], method)
    return result


def caution(result: ICAResult, moving: Array, method: Method) -> None:
    if not result.converged:
        warn(
            f"ICA did not converge in {result.n_iter} steps: components "
            f"{listed(np.sort(moving), most=len(moving))} were still moving. Raise max_iter."
        )
    elif result.gaussian.all() and result.n_components > 1:
        warn(method.all_gaussian)


def assemble(prepared: Prepared, solution: Solution, course: Course, method: Method) -> ICAResult:
    """The result alone."""
    axes, recording = prepared.axes, prepared.recording
    if not np.isfinite(solution.w).all():
        raise FloatingPointError(f"The iteration of {method.name} overflowed, so there is no result.")
    gaussian = method.find_gaussian(prepared, solution)
    white_mixing = np.linalg.inv(solution.w) if solution.white_mixing is None else solution.white_mixing
    mixing = axes.inverse @ white_mixing
    order, signs = method.arrange(axes, mixing)
    w = solution.w[order] * signs.conj()[:, None]
    mixing = mixing[:, order] * signs
    converged = not solution.unsettled.any()
    rule = "sampling_error" if solution.gains_noise else "tolerance"
    interruption = "callback" if course.was_stopped else "max_iter"
    result = ICAResult(
        unmixing=w @ axes.matrix,
        mixing=mixing,
        mean=axes.mean.copy(),
        w=w,
        whitening=Whitening.of(axes, recording),
        rank=int(axes.rank),
        converged=converged,
        n_iter=course.n_iter,
        n_passes=recording.runtime.progress.n_passes,
        explained_variance_ratio=axes.shares(mixing),
        gaussian=gaussian[order],
        outliers=prepared.outliers,
        history=course.history,
        extraction_order=np.argsort(order),
        method=" ".join([method.name, *solution.refinements]),
        algorithm=method.algorithm,
        fun=method.fun,
        refinements=solution.refinements,
        stopped_by=rule if converged else interruption,
    )
    return with_signs(result, recording, method.sign)


def warn(message: str) -> None:
    """A ConvergenceWarning that points at the user's own line."""
    package = f"{Path(__file__).parent.parent}{os.sep}"
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(package):
        level += 1
        frame = frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
