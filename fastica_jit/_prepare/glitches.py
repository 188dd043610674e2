"""Of the rows that stand clear, which are glitches: those that no source explains, if they would cost one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._core.linalg import squared_lengths, unit_rows
from .._core.types import Array
from .prepared import Prepared
from .tails import ordinary_length
from .trial import INTACT, Trial

MOST_NUMBERS, FEWEST_JUDGED = 2**16, 64
"""More rows than fit in these are judged together, by a sample."""
OFF_LINE, ORDINARY_SIGNAL = 0.005, 10.0
"""A row lies on a line if no more is off it than this share of its length, and so many mean lengths."""
RECURRING = 3
"""So many rows do not share a line by luck."""
COINCIDING = 4.0
"""Rows up to so many times as long as a spike are among the spikes, as where two coincide."""
OFF_SOURCE = 0.02
"""The share of a white row's length that may lie off its source: 8 degrees, for the trial's own error."""
INDEPENDENT = 0.95
"""The share of the tail's length that lies along single sources, if these are independent."""
IMPLAUSIBLE, UNLIKELY = 8.0, 3.0
"""In nats: once in 3,000 data sets, and once in 20. The second is enough for what looks like a fault."""
FIRM = 20.0
"""The significance of a source that needs no second fit to confirm it."""


def glitches_among(rows: Array, trial: Trial, whole: Prepared) -> Array:
    """The `trial` was made without the `rows`, and `whole` is the same data with them."""
    stride = -(-len(rows) // max(MOST_NUMBERS // whole.recording.width, FEWEST_JUDGED))
    suspects = _Suspects.at(rows[::stride], trial)
    is_fault = _are_channel_faults(suspects, trial)
    is_signal = _are_extremes(suspects, is_fault, trial)
    longest_spike = _longest_spike(suspects.shapes[~is_fault], len(whole.axes.matrix))
    is_signal |= squared_lengths(suspects.shapes) < COINCIDING * longest_spike
    if is_signal.all() or not _cost_a_source(suspects, is_signal, trial, whole):
        return rows[:0]
    if stride == 1:
        return rows[~is_signal]
    return rows if is_signal.mean() < 0.5 else rows[:0]


@dataclass(frozen=True)
class _Suspects:
    shapes: Array
    """The centred rows, on a scale where those of the rest have a mean length of 1."""
    energy: Array
    """In each of the trial's components."""
    lengths: Array
    """When white. What PCA has cut counts as if it lay along the weakest axis, whose place it may take."""
    in_one_channel: Array

    @classmethod
    def at(cls, rows: Array, trial: Trial) -> Self:
        axes = trial.rest.axes
        with_rows = replace(trial.rest, recording=trial.rest.recording.without(rows[:0]))
        centred = np.concatenate(list(with_rows.centred(rows)))
        y, shapes = centred @ axes.matrix.T @ trial.fit.w.T, centred / axes.scale
        cut = squared_lengths(shapes - y @ trial.patterns) / axes.shares(axes.inverse).min()
        in_one_channel = _is_on_line(np.abs(shapes).max(axis=1) ** 2, squared_lengths(shapes))
        return cls(shapes, np.abs(y) ** 2, squared_lengths(y) + cut, in_one_channel)


def _are_channel_faults(suspects: _Suspects, trial: Trial) -> Array:
    """Rows that are wild in a single channel, unless sources with spikes or heavy tails may live there."""
    in_one = suspects.in_one_channel
    if trial.has_light_tail and (trial.fit.significance > FIRM).any():
        return in_one
    lives_in = np.abs(unit_rows(trial.patterns)) ** 2 > INTACT
    is_spread = ~lives_in[~trial.is_noise].any(axis=1)
    is_mixed = np.count_nonzero(is_spread) >= np.clip(is_spread.size / 2, 1, RECURRING)
    is_at_home = lives_in[suspects.energy.argmax(axis=1), np.abs(suspects.shapes).argmax(axis=1)]
    return in_one & (is_mixed and not is_at_home[in_one].all())


def _are_extremes(suspects: _Suspects, is_fault: Array, trial: Trial) -> Array:
    """Rows that a heavy tail explains: they lie along a source, or are freaks that are to be expected."""
    energy, lengths = suspects.energy, suspects.lengths
    if trial.has_light_tail:
        return np.zeros(len(lengths), bool)
    if trial.tail.max(axis=1).sum() < INDEPENDENT * trial.tail.sum():
        # The tail itself points anywhere, so a row's direction says nothing.
        return _surprise(lengths, trial) < np.where(is_fault, UNLIKELY, IMPLAUSIBLE)
    allowed = OFF_SOURCE * lengths + ordinary_length(trial.n, energy.shape[1])
    return ~is_fault & (lengths - energy.max(axis=1) < allowed)


def _longest_spike(shapes: Array, n_components: int) -> float:
    """Spikes repeat a few patterns over the channels, as a sparse source's rows do. 0 if there are none."""
    lengths = squared_lengths(shapes)
    unseen = np.argsort(lengths)
    is_spike = np.zeros(len(shapes), bool)
    for _ in range(2 * n_components):
        if not len(unseen):
            break
        typical = unseen[len(unseen) // 2]
        along = np.abs(shapes[unseen] @ shapes[typical].conj()) ** 2 / lengths[typical]
        on_line = _is_on_line(along, lengths[unseen])
        is_spike[unseen[on_line]] = np.count_nonzero(on_line) >= RECURRING
        unseen = unseen[~on_line]
    if np.count_nonzero(is_spike) <= len(shapes) / 2:
        return 0.0
    is_fill_value = squared_lengths(shapes[is_spike].mean(axis=0)) > INTACT * lengths[is_spike].mean()
    return 0.0 if is_fill_value else lengths[is_spike].max()


def _cost_a_source(suspects: _Suspects, is_signal: Array, trial: Trial, whole: Prepared) -> bool:
    """Whether keeping the rows that are not signal would."""
    fades = trial.fade_in(whole)
    energy = suspects.energy
    if fades.any():
        if suspects.in_one_channel[~is_signal].any() and (trial.fit.significance[fades] > FIRM).any():
            return True
        return trial.loses_to(Trial.on(whole), fades)
    if len(whole.axes.matrix) > len(fades):  # they bring components of their own
        return False
    # Too short to take a component by their variance, they can still take one by their fourth powers.
    lengths = energy.sum(axis=1)
    is_among_sources = ~is_signal & (energy @ ~trial.fit.gaussian > (1 - INTACT) * lengths)
    return np.sum(lengths[is_among_sources] ** 2) > trial.n


def _surprise(lengths: Array, trial: Trial) -> float:
    """Minus the log of the chance that the tail, continued as a power law (Hill, 1975), has such rows."""
    tail = np.maximum(trial.tail_lengths, 1)
    weight = np.mean(np.log(tail / tail.min()))
    excess = np.log(np.maximum(np.sort(lengths)[::-1] / tail.max(), 1))
    ranks = np.arange(1, len(lengths) + 1)
    return np.max(ranks * excess, initial=0) / (weight + 1e-6)


def _is_on_line(along: Array, lengths: Array) -> Array:
    return lengths - along <= np.minimum(OFF_LINE * lengths + ORDINARY_SIGNAL, (1 - INTACT) * lengths)
