"""The preparing stage: find the rank, the units, the axes and the rows to leave out."""

import numpy as np

from .. import _checks
from .._passes import Recording
from .._types import Array
from .prepared import Prepared
from .screen import screened
from .units import Units, find_units
from .whitening import Components, principal_axes, survey


def prepare(
    recording: Recording, n_components: Components, screen: bool, precision: type = np.float32
) -> Prepared:
    """`prepare_up_to`, with an error if the data cannot support so many components."""
    n_components = _checks.components(n_components, recording.n_columns)
    n, p = recording.n_rows, recording.n_columns
    if len(recording.seams):
        _checks.samples_are_rows(recording.lengths, p)
    if p > _checks.FAR_WIDER * n and not isinstance(n_components, float):
        _checks.rows_suffice(n_components or n - 1, n, p)  # before any reading
    prepared = prepare_up_to(recording, n_components, screen, precision)
    _checks.rank_suffices(n_components, prepared.axes.rank, n)
    _checks.rows_suffice(len(prepared.axes.matrix), n, p)
    return prepared


def prepare_up_to(
    recording: Recording,
    n_components: Components,
    screen: bool,
    precision: type = np.float32,
    divisors: Units = find_units,
) -> Prepared:
    """The data on its leading `n_components` axes, or on fewer if its rank is lower.

    The outliers depend on nothing but the data and those axes, so every method agrees on them.
    """

    def without(outliers: Array) -> Prepared:
        rest = recording.without(outliers).centred()
        spread = survey(rest, n_components)
        axes = principal_axes(rest, spread, n_components, divisors)
        return Prepared(rest, axes, precision, outliers, spread.has_runs)

    return screened(without) if _checks.flag("screen", screen) else without(np.empty(0, np.int64))
