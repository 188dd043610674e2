"""Which columns are in another unit, and so must not be discarded by PCA for their small numbers."""

import numpy as np

from .._compiler.formulas import formula
from .._core.moment_requests import Power
from .._core.recording import Recording
from .._core.types import Array
from .spread import Spread

STEP = 3.0
"""The ratio of neighbouring deviations at which the columns fall into groups."""
UNIT_GAP = 300.0
"""Groups that are r times apart end min(r, UNIT_GAP / r) times apart, and level from r = UNIT_GAP on.

So there is no threshold at which a source is lost: sensors of one kind stay as they are, volts and tesla
count alike, and no group is left more than 17 times fainter than the unit above it.
"""
SHARED = 0.3
"""A live sensor correlates at least so well with some other. A dead one's faint noise does not."""
WITNESSES = 8
"""Columns of each group whose correlations are looked at."""


def find_units(recording: Recording, spread: Spread) -> Array:
    """For each column, the size of its unit: about the root mean square of the columns that share it."""
    deviation = spread.deviation
    order = np.argsort(-deviation)[: np.count_nonzero(deviation)]
    sizes = deviation[order]
    if recording.has_one_unit or not may_differ(sizes):
        return one_unit(deviation)
    largest, *smaller = np.split(order, np.flatnonzero(_are_steps(sizes)) + 1)
    unit = one_unit(deviation[largest])[0]
    units = np.full(len(deviation), unit)
    for group, is_live in zip(smaller, _share_a_signal(recording, spread, smaller)):
        size = one_unit(deviation[group])[0]
        if is_live:  # or else it is faint noise in the unit above
            unit = np.clip(UNIT_GAP * (size / unit) * size, size, unit)
        units[group] = unit
    return units


def may_differ(sizes: Array) -> Array:
    """Whether the units may, given the deviations in falling order along the last axis."""
    rising = (sizes[..., ::-1] / sizes[..., :1]) ** 2
    mean_squares = np.cumsum(rising, axis=-1) / np.arange(1, sizes.shape[-1] + 1)
    are_faint = UNIT_GAP * mean_squares[..., -2::-1] < 1  # the columns after each step
    return np.logical_or.reduce(_are_steps(sizes) & are_faint, axis=-1)


def _are_steps(sizes: Array) -> Array:
    return sizes[..., :-1] / STEP > sizes[..., 1:]


@formula
def one_unit(deviation: Array) -> Array:
    """For each column, the root mean square of those that vary."""
    relative = deviation / deviation.max()  # squares of the deviations themselves may overflow
    return np.ones_like(deviation) * (
        deviation.max() * np.sqrt(np.vecdot(relative, relative) / (deviation > 0).sum())
    )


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
