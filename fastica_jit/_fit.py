"""The two ends of every linear fit: opening the data, and reporting the solution."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from . import _checks
from ._backends.choose import open_source
from ._backends.runtime import Memory, Runtime
from ._backends.source import Source
from ._backends.threads import serial_blas
from ._gaussian import allow_for_rows
from ._linalg import leading_signs, unit_rows
from ._monitor import Callback, Monitor
from ._prepare.prepared import Prepared
from ._prepare.whitening import Axes
from ._result import ICAResult, Whitening, listed
from ._solvers.state import Solution, look_gaussian
from ._types import Array, Data

ALL_GAUSSIAN = (
    "No component can be told from Gaussian noise, so the rotation is arbitrary. "
    "ICA needs non-Gaussian sources, and enough samples to show it."
)


@contextmanager
def opened(
    X: Data,
    workers: int | None = None,
    memory: Memory = None,
    progress: bool | None = None,
    callback: Callback | None = None,
    *,
    allow_complex: bool = False,
    name: str = "X",
) -> Iterator[Source]:
    """X behind its back end, for the length of one job."""
    if callback is not None and not callable(callback):
        raise TypeError(f"callback must be a function of one Iteration, not {callback!r}.")
    monitor = Monitor(progress, callback)
    try:
        with serial_blas():
            source = open_source(X, Runtime(workers, memory, monitor), name)
            if source.is_complex and not allow_complex:
                raise TypeError(f"{name} is complex, which this function does not take. fastica does.")
            yield source
    finally:
        monitor.close()


Arrangement = Callable[[Axes, Array], tuple[Array, Array]]
"""From the solver's mixing matrix to the order of its columns, and the sign of each in that order."""


def by_variance(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    order = np.argsort(-axes.shares(mixing), kind="stable")
    return order, leading_signs(mixing[:, order])


def signed(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return np.arange(mixing.shape[1]), leading_signs(mixing)


def as_found(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return np.arange(mixing.shape[1]), np.ones(mixing.shape[1])


def following(earlier: ICAResult, axes: Axes, mixing: Array) -> tuple[Array, Array]:
    """Each component takes the place and the sign of the earlier one that it continues."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and seldom needed

    overlap = unit_rows(earlier.unmixing @ mixing)
    places, order = linear_sum_assignment(-np.abs(overlap))
    paired = overlap[places, order]
    return order, np.sign(paired).conj() + (paired == 0)


def report(
    source: Source,
    prepared: Prepared,
    solution: Solution,
    method: str,
    *,
    arrange: Arrangement = by_variance,
    gaussian: Array | None = None,
    quiet: bool = False,
    hopeless: str = ALL_GAUSSIAN,
) -> ICAResult:
    """The result, with a warning if it should not be trusted.

    `gaussian` is for methods whose statistic is not the shape of each component among all that were found.
    """
    axes, w, monitor = prepared.axes, solution.w, source.runtime.monitor
    if not np.isfinite(w).all():
        raise FloatingPointError(f"The iteration of {method} overflowed, so there is no result.")
    if gaussian is None:
        gaussian = look_gaussian(allow_for_rows(prepared, w, solution.significance))
    mixing = axes.inverse @ (np.linalg.inv(w) if solution.white_mixing is None else solution.white_mixing)
    order, signs = arrange(axes, mixing)
    w, mixing = w[order] * signs.conj()[:, None], mixing[:, order] * signs
    unsettled = solution.unsettled[order]
    if quiet or monitor.stopped:
        pass
    elif unsettled.any():
        warn(
            f"ICA did not converge in {solution.n_iter} steps: components "
            f"{listed(np.flatnonzero(unsettled), most=len(w))} were still moving. Raise max_iter."
        )
    elif gaussian.all() and len(w) > 1:
        warn(hopeless)
    return ICAResult(
        unmixing=w @ axes.matrix,
        mixing=mixing,
        mean=axes.mean.copy(),
        w=w,
        whitening=Whitening.of(axes, source.names),
        rank=int(axes.rank),
        converged=not unsettled.any(),
        n_iter=solution.n_iter,
        n_passes=monitor.n_passes,
        explained_variance_ratio=axes.shares(mixing),
        gaussian=gaussian[order],
        outliers=prepared.outliers,
        history=np.array(monitor.turns),
        extraction_order=np.argsort(order),
        method=f"{method} {solution.variant}".strip(),
    )


def warn(message: str) -> None:
    """A ConvergenceWarning that points at the user's own line."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, _checks.ConvergenceWarning, stacklevel=level)
