"""From one entry of stacked fits to its result."""

from typing import Any

import numpy as np

from .._core.contrast import Contrast
from .._core.fits import Fits
from .._core.linalg import phases
from .._core.recording import NO_ROWS
from .._core.types import Algorithm, Array
from . import ICAResult, Whitening
from .order import continuing


def whitening_at(fits: Fits, index: int, columns: tuple[Any, ...] | None) -> Whitening:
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
    )


def result_at(
    fits: Fits,
    index: int,
    columns: tuple[Any, ...] | None,
    method: str,
    algorithm: Algorithm | None,
    fun: Contrast | None,
) -> ICAResult:
    """For a fit that has converged on all its rows, at full rank."""
    whitening = whitening_at(fits, index, columns)
    n_iter = int(fits.n_iter[index])
    return ICAResult(
        unmixing=fits.unmixing[index].copy(),
        mixing=fits.mixing[index].copy(),
        mean=whitening.mean.copy(),
        w=fits.w[index].copy(),
        whitening=whitening,
        rank=whitening.rank,
        converged=True,
        n_iter=n_iter,
        n_passes=float(fits.n_passes[index]),
        explained_variance_ratio=fits.shares[index].copy(),
        gaussian=fits.gaussian[index].copy(),
        outliers=NO_ROWS.copy(),
        history=fits.history[index, :n_iter].copy(),
        extraction_order=fits.extraction_order[index].copy(),
        method=method,
        algorithm=algorithm,
        fun=fun,
        stopped_by="tolerance",
    )


def follow(earlier_unmixing: Array, fits: Fits, index: int) -> None:
    """Give a fit the order and the signs of the one that it started from."""
    order, signs = continuing(earlier_unmixing, fits.mixing[index])
    for rows in fits.unmixing[index], fits.w[index], fits.mixing[index].T:
        rows[:] = rows[order] * signs[:, None]
    for values in fits.shares[index], fits.gaussian[index]:
        values[:] = values[order]
    fits.extraction_order[index] = order.argsort()[fits.extraction_order[index]]


def make_tails_positive(fits: Fits, chosen: Array, rows: Array, lengths: Array) -> None:
    """sign="skew" for the `chosen` fits of a stack of rows."""
    sources = fits.unmixing[chosen] @ (rows[chosen] - fits.mean[chosen, None]).mT
    is_real_row = np.arange(rows.shape[1]) < lengths[chosen, None, None]
    signs = phases((sources * sources * sources).sum(axis=2, where=is_real_row))
    for filters in fits.unmixing, fits.w, fits.mixing.mT:
        filters[chosen] *= signs[..., None]
    fits.n_passes[chosen] += 1
