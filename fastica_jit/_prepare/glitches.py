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
COINCIDING = 4.0
"""How much longer than any one spike a row can be in which two coincide."""
OFF_SOURCE = 0.02
"""The share of a white row's length that may lie off its source: 8 degrees, for the trial's own error."""
INDEPENDENT = 0.95
"""The share of the tail's length that lies along single sources, if these are independent."""
IMPLAUSIBLE = 8.0
"""In nats: a power-law tail has such a freak in one data set of 3,000."""
UNLIKELY = 3.0
"""One in 20, which is enough to decide on a row that looks like a fault in one channel."""
FIRM = 20.0
"""The significance of a source that no second fit need confirm."""
DROWNING = 10.0
"""Rows that outweigh the rest so many times drown a source. Only the source's own peaks may do that."""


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

    power = np.abs(shapes) ** 2
    in_one_channel = _is_nearly_all(power.max(axis=1), power.sum(axis=1))
    channels, owners = power[in_one_channel].argmax(axis=1), energy[in_one_channel].argmax(axis=1)
    is_fault = in_one_channel & _channels_are_at_fault(channels, owners, patterns, trial)

    is_signal = np.zeros(len(rows), bool)
    is_signal[~is_fault] = _are_spikes(shapes[~is_fault], len(whole.axes.matrix))
    if not trial.has_light_tail:
        # What PCA has cut away counts as if it lay along the weakest axis, whose place it may take.
        beyond = _lengths(shapes - y @ patterns) / axes.shares(axes.inverse).min()
        is_signal |= _are_extremes(energy, energy.sum(axis=1) + beyond, is_fault, trial)
    if is_signal.all():
        return ~is_signal
    return ~is_signal & _cost_a_source(energy, is_signal, in_one_channel, trial, whole)


def _cost_a_source(
    energy: Array, is_signal: Array, in_one_channel: Array, trial: Trial, whole: Prepared
) -> bool:
    """Whether the rows that are not signal would, given each one's energy in each component."""
    fades = trial.fade_in(whole)
    if fades.any():
        # A few rows are no source, so they may take only a component that is noise beyond doubt.
        is_gaussian = trial.fit.gaussian if is_signal.any() else trial.is_featureless
        is_spared = ~fades | (energy[is_signal].sum(axis=0) > DROWNING * trial.n)
        if (in_one_channel & ~is_signal).any() and (trial.fit.significance[~is_spared] > FIRM).any():
            return True
        return trial.loses_a_source(Trial.on(whole), is_gaussian, is_spared)
    if len(whole.axes.matrix) > len(fades):  # they bring components of their own
        return False
    # Too short to take a component by their variance, they can still take one by their fourth powers.
    lengths = energy[~is_signal].sum(axis=1)
    is_among_sources = energy[~is_signal] @ ~trial.fit.gaussian > (1 - INTACT) * lengths
    return np.sum(lengths[is_among_sources] ** 2) > trial.n


def _channels_are_at_fault(channels: Array, owners: Array, patterns: Array, trial: Trial) -> bool:
    """For rows that are wild in just these `channels`. They may be the spikes of sources that live there."""
    if trial.has_light_tail and (trial.fit.significance > FIRM).any():
        return True
    lives_in = np.abs(unit_rows(patterns)) ** 2 > INTACT
    is_spread = ~lives_in.any(axis=1)[~trial.is_noise]
    is_mixed = np.count_nonzero(is_spread) >= np.clip(len(is_spread) / 2, 1, RECURRING)
    return is_mixed and not lives_in[owners, channels].all()


def _are_spikes(shapes: Array, most_lines: int) -> Array:
    """Rows that repeat a few patterns over the channels, as those of sparse sources do."""
    lengths, is_open = _lengths(shapes), np.ones(len(shapes), bool)
    is_spike = ~is_open
    for _ in range(min(len(shapes), 2 * most_lines)):
        seed = np.argmax(lengths * is_open)
        along = np.abs(shapes @ shapes[seed].conj()) ** 2 / lengths[seed]
        on_line = is_open & _is_nearly_all(along, lengths)
        is_open &= ~on_line
        if np.count_nonzero(on_line) >= RECURRING:
            is_spike |= on_line
    if np.count_nonzero(is_spike) <= len(shapes) / 2:
        return np.zeros(len(shapes), bool)
    is_fill_value = _lengths(shapes[is_spike].mean(axis=0)) > INTACT * lengths[is_spike].mean()
    return ~is_fill_value & (lengths < COINCIDING * lengths[is_spike].max())


def _are_extremes(energy: Array, lengths: Array, is_fault: Array, trial: Trial) -> Array:
    """Rows that heavy tails explain: they lie along a source, or are freaks that are to be expected."""
    if trial.tail.max(axis=1).sum() < INDEPENDENT * trial.tail.sum():
        # The tail itself points anywhere, so a row's direction says nothing.
        return _surprise(lengths, trial) < np.where(is_fault, UNLIKELY, IMPLAUSIBLE)
    off_source = lengths - energy.max(axis=1)
    is_along = ~is_fault & (off_source < OFF_SOURCE * lengths + ordinary_length(trial.n, energy.shape[1]))
    in_two_sources = ~is_fault & (np.sort(energy)[:, -2:].sum(axis=1) > INTACT * lengths)
    return is_along | (in_two_sources & (_surprise(lengths[~is_along], trial) < IMPLAUSIBLE))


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
