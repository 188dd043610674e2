"""Which columns are in another unit, and so must not be discarded by PCA for their small numbers."""

from collections.abc import Callable

import numpy as np

from .._core.moment_requests import Power
from .._core.recording import Recording
from .._core.types import Array
from .spread import Spread

UNIT_GAP = 300.0
"""Sensors of one kind differ by less. Volts and tesla differ by far more."""
SHARED = 0.3
"""A live sensor correlates at least so well with some other. A dead one's faint noise does not."""
WITNESSES = 8
"""Columns of each group whose correlations are looked at."""

Units = Callable[[Recording, Spread], Array]
"""Gives the divisor of each column, under which PCA weighs it."""


def one_unit(recording: Recording, spread: Spread) -> Array:
    """The same for every column, which makes the PCA an ordinary one."""
    return np.full(recording.n_columns, _root_mean_square(spread.deviation[spread.deviation > 0]))


def find_units(recording: Recording, spread: Spread) -> Array:
    """For each column, the root mean square of the columns that share its unit."""
    deviation = spread.deviation
    order = np.argsort(-deviation)[: np.count_nonzero(deviation)]
    sizes = deviation[order]
    breaks = np.flatnonzero(are_gaps(sizes)) + 1
    if not len(breaks):
        return np.full(len(deviation), _root_mean_square(sizes))
    largest, *smaller = np.split(order, breaks)
    unit = _root_mean_square(deviation[largest])
    units = np.full(len(deviation), unit)
    for group, is_live in zip(smaller, _share_a_signal(recording, spread, smaller)):
        if is_live:  # or else it is faint noise in the unit above
            unit = _root_mean_square(deviation[group])
        units[group] = unit
    return units


def are_gaps(sizes: Array) -> Array:
    """Between each two of the deviations, which fall along the last axis."""
    return sizes[..., :-1] / UNIT_GAP > sizes[..., 1:]


def _root_mean_square(sizes: Array) -> float:
    relative = sizes / sizes.max()  # squares of the sizes themselves may overflow
    return sizes.max() * (relative @ relative / len(relative)) ** 0.5


def _share_a_signal(recording: Recording, spread: Spread, groups: list[Array]) -> Array:
    """For each group, whether one of its columns correlates with any other column. One pass."""
    witnesses = np.array([group[np.arange(WITNESSES) * len(group) // WITNESSES] for group in groups]).ravel()
    parts = recording.width // recording.n_columns  # 2 for complex columns, each with half of the variance
    deviation = np.repeat(np.where(spread.deviation > 0, spread.deviation, np.inf), parts) / parts**0.5
    is_witness = np.arange(recording.width)[:, None] == parts * witnesses
    request = Power(spread.mean.view(np.float64), 1 / deviation, is_witness.astype(float))
    correlations = np.where(is_witness, 0, np.abs(recording.reduce(request)) / spread.n)
    strongest = correlations.max(axis=0).reshape(len(groups), WITNESSES).max(axis=1)
    by_chance = (2 + np.sqrt(2 * np.log(WITNESSES * recording.width))) / spread.n**0.5
    return strongest > max(SHARED, by_chance)
