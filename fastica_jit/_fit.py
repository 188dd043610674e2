"""The course of every linear fit: open the data, whiten, screen for glitches, solve, and report."""

import inspect
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from . import _checks
from ._backends.choose import open_source
from ._backends.runtime import Memory, Runtime
from ._backends.source import NO_ROWS, Source
from ._backends.threads import serial_blas
from ._linalg import leading_signs
from ._monitor import Callback, Monitor
from ._passes import Recording, Samples
from ._result import ICAResult, Whitening, listed
from ._solvers.glitches import Screen
from ._solvers.state import Solution
from ._solvers.whitening import Axes, Components, principal_axes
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


@dataclass(frozen=True)
class Fit:
    """A solution, and what it was found on."""

    axes: Axes
    solution: Solution
    outliers: Array
    extremes: Array = field(default_factory=NO_ROWS.copy)
    """Rows that looked like glitches, and proved to be the tails of sources."""


Solver = Callable[[Samples, Axes, Recording], Solution]


def whiten_and_solve(
    source: Source,
    n_components: Components,
    solve: Solver,
    dtype: type = np.float32,
    bounded: bool = True,
    strict: bool = True,
) -> Fit:
    """Run `solve` on the whitened data less its glitches.

    `bounded` is as for a contrast. Unless `strict`, too many components are cut down to the rank.
    """
    n_components = _checks.components(n_components, source.n_columns)

    def whiten(recording: Recording) -> Axes:
        return principal_axes(recording, n_components)

    def checked(axes: Axes, wanted: Components) -> Axes:
        return check_size(source, axes, wanted) if strict else axes

    def axes_without(rows: Array) -> Axes:
        return whiten(source.without(rows)) if len(rows) else all_axes

    def fit_without(rows: Array, wanted: Components = None) -> Fit:
        recording, axes = source.without(rows), checked(axes_without(rows).first(n_components), wanted)
        return Fit(axes, solve(recording.pack(axes.projection(dtype)), axes, recording), rows)

    n, p, monitor = source.n_rows, source.n_columns, source.runtime.monitor
    if strict and p > _checks.FAR_WIDER * n and not isinstance(n_components, float):
        _checks.rows_suffice(n_components or n - 1, n, p)  # before any reading
    all_axes = whiten(source)
    axes = checked(all_axes.first(n_components), None)  # the rank is judged later: a glitch can hide it
    samples = source.pack(axes.projection(dtype))
    screen = Screen(source, whiten, samples.n, bounded)
    look = screen.begin(all_axes) if screen.has_suspects(samples) else None
    if look is None:
        return Fit(axes, solve(samples, checked(axes, n_components), source), NO_ROWS)

    del samples  # the memory budget has room for one copy
    suspects = NO_ROWS
    while look:
        fit, suspects = fit_without(look.suspects), np.union1d(suspects, look.suspects)
        outliers, explained = screen.judge(look, fit.axes, fit.solution)
        is_settled = look.is_second or monitor.stopped or np.isin(look.wild, np.r_[outliers, explained]).all()
        look = None if is_settled else screen.look(axes_without(outliers), outliers, explained)
    if len(outliers) < len(fit.outliers) and not monitor.stopped:
        fit = fit_without(outliers, n_components)
    checked(fit.axes, n_components)
    return replace(fit, extremes=np.setdiff1d(suspects, fit.outliers))


def check_size(source: Source, axes: Axes, n_components: Components) -> Axes:
    """Refuse more components than the rank or the number of rows can support."""
    _checks.rank_suffices(n_components, axes.rank, source.n_rows)
    _checks.rows_suffice(len(axes.matrix), source.n_rows, source.n_columns)
    return axes


def report(
    source: Source,
    fit: Fit,
    method: str,
    *,
    sort: bool = True,
    sign: bool = True,
    quiet: bool = False,
    hopeless: str = ALL_GAUSSIAN,
) -> ICAResult:
    """The result, sorted and signed, with a warning if it should not be trusted."""
    axes, solution, monitor = fit.axes, fit.solution, source.runtime.monitor
    w = solution.w
    mixing = axes.inverse @ (np.linalg.inv(w) if solution.white_mixing is None else solution.white_mixing)
    shares = axes.shares(mixing)
    order = np.argsort(-shares, kind="stable") if sort else np.arange(len(w))
    signs = leading_signs(mixing[:, order]) if sign else np.ones(len(w))
    w = w[order] * signs.conj()[:, None]
    unsettled, gaussian = solution.unsettled[order], solution.gaussian[order]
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
        mixing=mixing[:, order] * signs,
        mean=axes.mean.copy(),
        w=w,
        whitening=Whitening.of(axes, source.names),
        rank=int(axes.rank),
        converged=not unsettled.any(),
        n_iter=solution.n_iter,
        n_passes=monitor.n_passes,
        explained_variance_ratio=shares[order],
        gaussian=gaussian,
        outliers=fit.outliers,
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
