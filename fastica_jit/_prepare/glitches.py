"""Of the rows that stand clear, which are glitches: those that no source explains, if they would cost one."""

from dataclasses import replace

import numpy as np

from .._linalg import unit_rows
from .._types import Array
from .prepared import Prepared
from .tails import ordinary_length
from .trial import INTACT, Trial

MOST_NUMBERS, FEWEST_JUDGED = 2**18, 64
"""More rows than fit in these are judged together, by a sample."""
OFF_LINE = 0.005
"""The share of a row's length, before whitening, that may lie off a line besides the ordinary signal."""
ORDINARY_SIGNAL = 10.0
"""The length that the ordinary signal may add to a row, in units of its mean."""
RECURRING = 3
"""So many rows do not share a line by luck."""
VARIED = 4.0
"""A ratio of lengths. A fill value has one size, and a source has many."""
OFF_SOURCE = 0.02
"""The share of a white row's length that may lie off its source: 8 degrees, for the trial's own error."""
INDEPENDENT = 0.95
"""The share of the tail's length that lies along single sources, if these are independent."""
IMPLAUSIBLE = 8.0
"""In nats: a power-law tail has such a freak in one data set of 3,000."""
DROWNING = 100.0
"""A source whose own peaks outweigh the rest so many times cannot be judged on the rest."""


def glitches_among(rows: Array, trial: Trial, whole: Prepared) -> Array:
    """The `trial` was made without the `rows`, and `whole` is the same data with them."""
    stride = -(-len(rows) // max(MOST_NUMBERS // whole.recording.width, FEWEST_JUDGED))
    is_glitch = _judge(rows[::stride], trial, whole)
    if stride == 1:
        return rows[is_glitch]
    return rows if is_glitch.mean() > 0.5 else rows[:0]


def _judge(rows: Array, trial: Trial, whole: Prepared) -> Array:
    axes, w = trial.rest.axes, trial.fit.w
    with_rows = replace(trial.rest, recording=trial.rest.recording.without(rows[:0]))
    centred = np.concatenate(list(with_rows.centred(rows)))
    y = centred @ axes.matrix.T @ w.T
    shapes, patterns, energy = centred / axes.scale, w.conj() @ axes.inverse.T / axes.scale, np.abs(y) ** 2

    is_fault = _are_channel_faults(shapes, patterns[energy.argmax(axis=1)], trial)
    is_signal = np.zeros(len(rows), bool)
    is_signal[~is_fault] = _are_spikes(shapes[~is_fault], len(whole.axes.matrix))
    if not trial.has_light_tail:
        # What PCA has cut away counts as if it lay along the weakest axis, whose place it may take.
        beyond = _lengths(shapes - y @ patterns) / axes.shares(axes.inverse).min()
        is_signal |= _are_extremes(energy, energy.sum(axis=1) + beyond, is_fault, trial)
    if is_signal.all():
        return ~is_signal

    return ~is_signal & _cost_a_source(energy[~is_signal], energy[is_signal], trial, whole)


def _cost_a_source(energy: Array, of_signal: Array, trial: Trial, whole: Prepared) -> bool:
    """For rows with this `energy` in each component, beside others that are signal."""
    fades = trial.fade_in(whole)
    if fades.any():
        # A few rows are no source, so they may take only a component that is noise beyond doubt.
        is_gaussian = trial.fit.gaussian if len(of_signal) else trial.is_featureless
        may_drown = of_signal.sum(axis=0) > DROWNING * trial.n
        return trial.loses_a_source(Trial.on(whole), is_gaussian, is_spared=may_drown | ~fades)
    if len(whole.axes.matrix) > len(fades):  # they bring components of their own
        return False
    # Too short to take a component by their variance, they can still take one by their fourth powers.
    lengths = energy.sum(axis=1)
    is_among_sources = energy @ ~trial.fit.gaussian > (1 - INTACT) * lengths
    return np.sum(lengths[is_among_sources] ** 2) > trial.n


def _are_channel_faults(shapes: Array, nearest_patterns: Array, trial: Trial) -> Array:
    """Rows that are wild in a single channel, unless they are the heavy tails of sources that live there."""
    power = np.abs(shapes) ** 2
    in_one_channel = _is_nearly_all(power.max(axis=1), power.sum(axis=1))
    there = np.take_along_axis(unit_rows(nearest_patterns), power.argmax(axis=1)[:, None], axis=1)[:, 0]
    is_spread = np.abs(there) ** 2 < INTACT
    return in_one_channel & (trial.has_light_tail or (in_one_channel & is_spread).any())


def _are_spikes(shapes: Array, most_lines: int) -> Array:
    """Rows that repeat a few patterns over the channels, as those of sparse sources do."""
    lengths, is_open = _lengths(shapes), np.ones(len(shapes), bool)
    is_spike, n_lines = ~is_open, 0
    for _ in range(min(len(shapes), 2 * most_lines)):
        seed = np.argmax(lengths * is_open)
        along = np.abs(shapes @ shapes[seed].conj()) ** 2 / lengths[seed]
        on_line = is_open & _is_nearly_all(along, lengths)
        is_open &= ~on_line
        if np.count_nonzero(on_line) >= RECURRING:
            is_spike, n_lines = is_spike | on_line, n_lines + 1
    if np.count_nonzero(is_spike) <= len(shapes) / 2:
        return np.zeros(len(shapes), bool)
    shortest, longest = lengths[is_spike].min(), lengths[is_spike].max()
    is_fill_value = n_lines == 1 and longest < VARIED * shortest
    return (lengths < VARIED * longest) & ~is_fill_value  # with the rows in which spikes coincide


def _are_extremes(energy: Array, lengths: Array, is_fault: Array, trial: Trial) -> Array:
    """Rows that heavy tails explain: they lie along a source, or are freaks that are to be expected."""
    allowed = OFF_SOURCE * lengths + ordinary_length(trial.n, energy.shape[1])
    is_along = (
        (lengths - energy.max(axis=1) <= allowed) & ~trial.fit.gaussian[energy.argmax(axis=1)] & ~is_fault
    )
    if _surprise(lengths[~is_along], trial) > IMPLAUSIBLE:
        return is_along
    if trial.tail.max(axis=1).sum() < INDEPENDENT * trial.tail.sum():
        return np.ones(
            len(energy), bool
        )  # the tail itself points anywhere, as that of dependent sources does
    in_two_sources = np.sort(energy)[:, -2:].sum(axis=1) > INTACT * lengths  # which may peak together
    return is_along | (in_two_sources & ~is_fault)


def _surprise(lengths: Array, trial: Trial) -> float:
    """Minus the log of the chance that the tail, continued as a power law (Hill, 1975), has such rows."""
    tail = np.maximum(trial.tail_lengths, 1)
    weight = np.mean(np.log(tail / tail.min()))
    excess = np.log(np.maximum(np.sort(lengths)[::-1] / tail.max(), 1))
    return np.max(np.arange(1, len(lengths) + 1) * excess, initial=0) / (weight + 1e-6)


def _is_nearly_all(parts: Array, lengths: Array) -> Array:
    return lengths - parts <= np.minimum(OFF_LINE * lengths + ORDINARY_SIGNAL, (1 - INTACT) * lengths)


def _lengths(rows: Array) -> Array:
    return np.vecdot(rows, rows).real
