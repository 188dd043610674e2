"""ICA leaves the order and the signs of the components open. These are the ways to fix them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from .._compiler.formulas import formula
from .._compiler.jit import control
from .._contrasts import Skew
from .._core.component_requests import Score
from .._core.linalg import leading_signs, pair_up, phases, unit_rows
from .._core.recording import Recording
from .._core.request import Projected, Projection
from .._core.types import Array, Sign
from .._prepare.axes import Axes, shares_of
from . import ICAResult

Arrangement = Callable[[Axes, Array], tuple[Array, Array]]
"""From the solver's mixing matrix to the order of its columns, and the sign of each in that order."""


@control
def by_variance(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return _by_shares(mixing, axes.scale)


@formula
def _by_shares(mixing: Array, scale: Array) -> tuple[Array, Array]:
    order = np.argsort(-shares_of(mixing, scale), stable=True)
    return order, leading_signs(mixing)[order]


@formula
def arranged(
    w: Array, mixing: Array, matrix: Array, scale: Array, order: Array, signs: Array
) -> tuple[Array, ...]:
    """w, the unmixing, the mixing and the shares of the variance; and where each component has gone."""
    w, mixing = (w[order] * signs.conj()[:, None]).copy(), (mixing[:, order] * signs).copy()
    places = order.copy()
    places[order] = np.arange(order.size, like=order)
    return w, w @ matrix, mixing, shares_of(mixing, scale), places


def signed(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return np.arange(mixing.shape[1]), leading_signs(mixing)


def as_found(axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return np.arange(mixing.shape[1]), np.ones(mixing.shape[1])


def following(earlier: ICAResult, axes: Axes, mixing: Array) -> tuple[Array, Array]:
    return continuing(earlier.unmixing, mixing)


def continuing(earlier_unmixing: Array, mixing: Array) -> tuple[Array, Array]:
    """Each component takes the place and the sign of the earlier one that it continues.

    The places of those that have gone are closed up, and new ones come last.
    """
    overlap = earlier_unmixing @ mixing
    overlap = unit_rows(overlap[overlap.any(axis=1)])
    places, old = pair_up(overlap)
    new = np.delete(np.arange(mixing.shape[1]), old)
    return np.r_[old, new], np.r_[phases(overlap[places, old]).conj(), leading_signs(mixing[:, new])]


def with_signs(result: ICAResult, recording: Recording, sign: Sign) -> ICAResult:
    """For "skew", one more pass over the rows of the fit makes each source's third moment positive."""
    if sign == "mixing":
        return result
    rows = recording.without(result.outliers).centred()
    third_moments = Score(np.eye(result.n_components), Skew())
    signs = phases(rows.reduce(Projected(Projection(result.mean, result.unmixing), third_moments)).value)
    return replace(
        result,
        unmixing=result.unmixing * signs[:, None],
        mixing=result.mixing * signs,
        w=result.w * signs[:, None],
        n_passes=recording.runtime.progress.n_passes,
    )
