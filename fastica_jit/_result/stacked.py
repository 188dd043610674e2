"""From one entry of stacked fits to its result."""

from typing import Any

import numpy as np

from .._core.fits import Fits
from .._core.linalg import phases
from .._core.recording import NO_ROWS, Recording
from .._core.types import Array
from .._prepare.axes import Axes
from .._solvers.driver import Course
from . import ICAResult, Whitening
from .order import continuing
from .report import Method, ending


def whitening_at(
    fits: Fits, index: int, columns: tuple[Any, ...] | None = None, dimension: str | None = None
) -> Whitening:
    p = fits.mean.shape[1]
    return Whitening(
        mean=fits.mean[index].copy(),
        matrix=fits.matrix[index].copy(),
        inverse=fits.inverse[index].copy(),
        variances=fits.variances[index].copy(),
        rank=p,
        scale=np.full(p, fits.scale[index]),
        amplification=float(fits.amplification[index]),
        columns=columns,
        dimension=dimension,
    )


def result_at(fits: Fits, index: int, whitening: Whitening, **ending: Any) -> ICAResult:
    """For a fit on all its rows, at full rank."""
    return ICAResult(
        unmixing=fits.unmixing[index].copy(),
        mixing=fits.mixing[index].copy(),
        mean=whitening.mean.copy(),
        w=fits.w[index].copy(),
        whitening=whitening,
        rank=whitening.rank,
        n_passes=float(fits.n_passes[index]),
        explained_variance_ratio=fits.shares[index].copy(),
        gaussian=fits.gaussian[index].astype(bool),
        outliers=NO_ROWS.copy(),
        extraction_order=fits.extraction_order[index].astype(int),
        **ending,
    )


def ordinary_result_at(fits: Fits, index: int, whitening: Whitening, method: Method) -> ICAResult:
    """For one that has met its tolerance, with no refinement."""
    n_iter = int(fits.n_iter[index])
    course = Course(n_iter, fits.history[index, :n_iter].copy(), was_stopped=False)
    return result_at(fits, index, whitening, **ending(method, course, True, 0, False))


def blank_result(recording: Recording, method: Method) -> ICAResult:
    """For a problem in which nothing varies: it has rank 0, and no components."""
    p = recording.n_columns
    fits = Fits.of_zeros(1, 0, p, 0, complex if recording.is_complex else float)
    axes = Axes(fits.mean[0], fits.unmixing[0], fits.mixing[0], fits.variances[0], 0, np.ones(p), 1.0)
    return ordinary_result_at(fits, 0, Whitening.of(axes, recording), method)


def follow(earlier_unmixing: Array, fits: Fits, index: int) -> None:
    """Give a fit the order and the signs of the one that it started from."""
    order, signs = continuing(earlier_unmixing, fits.mixing[index])
    for rows in fits.unmixing[index], fits.w[index], fits.mixing[index].T:
        rows[:] = rows[order] * signs[:, None]
    for values in fits.shares[index], fits.gaussian[index]:
        values[:] = values[order]
    fits.extraction_order[index] = order.argsort()[fits.extraction_order[index].astype(int)]


def make_tails_positive(fits: Fits, chosen: Array, rows: Array, lengths: Array) -> None:
    """sign="skew" for the `chosen` fits of a stack of rows."""
    sources = fits.unmixing[chosen] @ (rows[chosen] - fits.mean[chosen, None]).mT
    is_real_row = np.arange(rows.shape[1]) < lengths[chosen, None, None]
    signs = phases((sources * sources * sources).sum(axis=2, where=is_real_row))
    for filters in fits.unmixing, fits.w, fits.mixing.mT:
        filters[chosen] *= signs[..., None]
    fits.n_passes[chosen] += 1
