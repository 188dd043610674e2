"""The reporting phase: from a solution in whitened space to the user's result."""

import inspect
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._core import checks
from .._core.checks import ConvergenceWarning
from .._core.contrast import Contrast
from .._core.linalg import product, right_inverse
from .._core.types import Algorithm, Array, Sign
from .._prepare.prepared import Prepared
from .._solvers.driver import Course
from .._solvers.solution import Solution, refinement_names, starting_at
from . import ICAResult, Whitening, listed
from .gaussian import find_gaussian
from .order import Arrangement, arranged, by_variance, with_signs

INTERRUPT = "interrupt"
MOST_NAMED = 64
"""Components in a warning. Hundreds would bury its advice."""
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

    def without_flags(self) -> "Method":
        """It spares the test for Gaussian components, and flags none."""
        return replace(self, find_gaussian=lambda _, solution: np.zeros(len(solution.w), bool))


class Finished(NamedTuple):
    result: ICAResult
    moving: Array
    """The components that have not converged."""


def finished(prepared: Prepared, solution: Solution, course: Course, method: Method) -> Finished:
    result = assemble(prepared, solution, course, method)
    return Finished(result, result.extraction_order[solution.unsettled])


def report(prepared: Prepared, solution: Solution, course: Course, method: Method) -> ICAResult:
    """The result, with a warning if it should not be trusted."""
    return with_warnings(finished(prepared, solution, course, method), course.was_stopped, method)


def unfinished(prepared: Prepared, w: Array, course: Course, method: Method) -> ICAResult:
    """An estimate on the way. It costs no pass, so it has no Gaussian flags and only the default signs."""
    plain = replace(method.without_flags(), sign="mixing")
    return replace(assemble(prepared, starting_at(w), course, plain), stopped_by=INTERRUPT)


def with_warnings(fit: Finished, was_stopped: bool, method: Method) -> ICAResult:
    """Its result. A user who has stopped the fit needs no warning."""
    result, moving = fit
    if was_stopped:
        return result
    if not result.converged:
        warn(
            f"ICA did not converge in {result.n_iter} steps: components "
            f"{listed(np.sort(moving), most=MOST_NAMED)} were still moving. Raise max_iter."
        )
    elif result.gaussian.all() and result.n_components > 1:
        warn(method.all_gaussian)
    return result


def assemble(prepared: Prepared, solution: Solution, course: Course, method: Method) -> ICAResult:
    """The result alone."""
    axes, recording = prepared.axes, prepared.recording
    if not np.isfinite(solution.w).all():
        raise FloatingPointError(f"The iteration of {method.name} overflowed, so there is no result.")
    gaussian = method.find_gaussian(prepared, solution)
    white_mixing = right_inverse(solution.w) if solution.white_mixing is None else solution.white_mixing
    mixing = product(axes.inverse, white_mixing)
    order, signs = method.arrange(axes, mixing)
    w, unmixing, mixing, shares, places = arranged(solution.w, mixing, axes.matrix, axes.scale, order, signs)
    result = ICAResult(
        unmixing=unmixing,
        mixing=mixing,
        mean=axes.mean.copy(),
        w=w,
        whitening=Whitening.of(axes, recording),
        rank=int(axes.rank),
        n_passes=recording.runtime.progress.n_passes,
        explained_variance_ratio=shares,
        gaussian=gaussian[order],
        outliers=prepared.outliers,
        extraction_order=places,
        **ending(method, course, not solution.unsettled.any(), solution.refinements, solution.gains_noise),
    )
    return with_signs(result, recording, method.sign)


def ending(
    method: Method, course: Course, converged: bool, refinements: int, gains_noise: bool
) -> dict[str, Any]:
    """The fields of a result that say how it came about."""
    rule = "sampling_error" if gains_noise else "tolerance"
    interruption = "callback" if course.was_stopped else "max_iter"
    names = refinement_names(refinements)
    return {
        "converged": converged,
        "n_iter": course.n_iter,
        "history": course.history,
        "method": " ".join([method.name, *names]),
        "algorithm": method.algorithm,
        "fun": method.fun,
        "refinements": names,
        "stopped_by": rule if converged else interruption,
    }


def warn(message: str) -> None:
    """A ConvergenceWarning that points at the user's own line."""
    package = f"{Path(__file__).parent.parent}{os.sep}"
    level = 1
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(package):
        level += 1
        frame = frame.f_back
    warnings.warn(message, ConvergenceWarning, stacklevel=level)
