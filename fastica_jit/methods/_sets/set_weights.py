"""The weights of the samples of several sets.

Runs of a source can be as steady as noise, so that shows only in that the sets are not loud together.
"""

from typing import NamedTuple

import numpy as np

from ..._core.linalg import one_in_each
from ..._core.types import Array
from ..._solvers.densities import CHANCE_ERRORS
from .sets import Sets
from .weights import BURST, USUAL, Weights, draw

VALUES_PER_RUN, PILOT_ROWS = 128, 512
"""The first give a channel's energy to within an eighth, and the second its centre and its size."""
MOST_SIZES = 1e100
"""Squares of larger steps may overflow."""
RARE, STANDS_OUT = 0.01, 4.0
"""What has STANDS_OUT times the energy of the rest is a burst if it is as RARE as that, and else sound."""
FEWEST_PER_CHANNEL = 20
"""Samples that count, however silent they are."""
BYTES_PER_ENERGY = 40


class _Steps(NamedTuple):
    """The squared steps from sample to sample. They are 0 while a channel stays at any fixed value."""

    by_channel: Array
    """(samples, channels), summed over the sets."""
    by_half: Array
    """(2, samples), summed over the even and over the odd sets."""
    centres: Array


def weighed_samples(sets: Sets) -> Sets:
    """Without silences, and with dropouts and bursts turned down. Any burst may be a rare source."""
    d, n, p = sets.shape
    sets.runtime.budget.require(BYTES_PER_ENERGY * n * p, "Weighing the samples")
    steps = _measure(sets)
    run = min(-(-VALUES_PER_RUN // d), n)
    ticks = np.pad(steps.by_channel, ((0, -n % run), (0, 0)), mode="reflect").reshape(-1, run, p)
    energies = np.einsum("rtc->rc", ticks) / run
    if not energies.any():
        return sets

    def are_noise(runs: Array) -> bool:
        return not _are_loud_together(steps.by_half[:, runs.repeat(run)[:n]])

    totals = energies.sum(axis=1)
    is_sound = totals > STANDS_OUT * np.median(totals)
    if is_sound.mean() <= RARE or not are_noise(totals <= np.median(totals)):
        is_sound[:] = True
    usual = np.quantile(energies[is_sound], USUAL, axis=0)
    usual = np.where(usual > 0, usual, energies.max(axis=0))
    levels = ticks[..., usual > 0] / usual[usual > 0]
    burst = max(BURST, STANDS_OUT * np.quantile(levels.max(axis=2), 1 - RARE))
    liveliness = np.outer(is_sound, np.ones(levels.shape[2]))
    gains, shares = Weights.of(levels, liveliness, np.ones(len(levels)), burst)
    shares = np.floor(shares) if are_noise(shares < 1) else shares
    is_drawn = np.isin(np.arange(len(shares)), draw(shares, fewest=-(-FEWEST_PER_CHANNEL * p // run)))
    if gains.min() < 1:
        sets = sets.turned_down(steps.centres, gains.ravel()[:n])
    return sets.only(np.flatnonzero(is_drawn.repeat(run)[:n]))


def _measure(sets: Sets) -> _Steps:
    _, n, p = sets.shape
    by_channel, by_half, centres = np.zeros((n, p)), np.zeros((2, n)), []
    for first, values in sets.batches():
        centre, size = _centres_and_sizes(values)
        centres.append(centre)
        steps = np.abs(np.diff(values, axis=1, prepend=values[:, 1:2]))
        steps /= size
        np.minimum(steps, MOST_SIZES, out=steps)
        steps **= 2
        for number, squares in enumerate(steps, first):
            by_channel += squares
            by_half[number % 2] += squares @ np.ones(p)
    return _Steps(by_channel, by_half, np.concatenate(centres))


def _centres_and_sizes(values: Array) -> tuple[Array, Array]:
    """Of each channel of each set, whatever bursts it has."""
    n = values.shape[1]
    pilot = np.ascontiguousarray(values[:, one_in_each(-(-n // PILOT_ROWS), n)])
    centres = np.median(pilot.view(float), axis=1, keepdims=True).view(values.dtype)
    sizes = np.quantile(np.abs(pilot - centres), USUAL, axis=1, keepdims=True)
    if not sizes.all():
        sizes = np.where(sizes > 0, sizes, np.abs(values - centres).max(axis=1, keepdims=True))
    return centres, np.where(sizes > 0, sizes, 1)


def _are_loud_together(halves: Array) -> bool:
    """Beyond chance. Sources are, and the sensors' noise is not."""
    if not halves.size:
        return False
    even, odd = np.sign(halves - np.median(halves, axis=1, keepdims=True))
    return even @ odd > CHANCE_ERRORS * len(even) ** 0.5
