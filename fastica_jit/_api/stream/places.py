"""Components keep their numbers and signs from one fit of a stream to the next, whatever the rank."""

from dataclasses import replace

import numpy as np

from ..._core.linalg import leading_signs, pair_up, phases, squared_lengths
from ..._core.types import Array
from ..._prepare.axes import Axes
from ..._result import ICAResult
from ..starts import start_in


def carried_over(earlier: ICAResult, axes: Axes) -> Array:
    """Its components on the new axes. One that has changed its size by a factor f gets the length 1 / f.

    A pattern stays true when other sources or channels come and go, but lacks a channel that has returned.
    """
    has_returned = (axes.is_live & ~earlier.whitening.is_live).any()
    rows = earlier.unmixing @ axes.inverse if has_returned else (axes.matrix @ earlier.mixing).T
    with np.errstate(over="ignore"):
        return rows / np.maximum(squared_lengths(rows), 1)[:, None]


def start_from(carried: Array, axes: Axes) -> Array:
    """If there are more components than axes, those go that have changed most."""
    kept = np.argsort(-squared_lengths(carried), stable=True)[: len(axes.matrix)]
    return start_in(carried[np.sort(kept)], axes)


def in_their_places(found: ICAResult, carried: Array) -> ICAResult:
    """A lost component leaves zeros in its place, until a new one takes it."""
    k = found.n_components
    overlaps = np.zeros((max(len(carried), k), k))
    overlaps[: len(carried)] = carried @ found.w.T
    places, components = pair_up(overlaps)
    paired = overlaps[places, components]
    arrangement = np.zeros_like(overlaps)
    arrangement[places, components] = np.where(
        paired, phases(paired), leading_signs(found.mixing)[components]
    )
    chosen = np.abs(arrangement)
    order = places[np.argsort(components)][found.extraction_order]
    return replace(
        found,
        unmixing=arrangement @ found.unmixing,
        mixing=found.mixing @ arrangement.T,
        w=arrangement @ found.w,
        explained_variance_ratio=chosen @ found.explained_variance_ratio,
        gaussian=chosen @ found.gaussian > 0,
        extraction_order=np.r_[order, np.flatnonzero(~chosen.any(axis=1))],
    )
