"""The second side of the screen's test: candidates that are a source's own, so that it needs them.

Lengths are squared, and taken under the whitening of the rest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.linalg import one_in_each, squared_lengths, unit_rows
from .._core.row_requests import Extremes
from .._core.types import Array
from .axes import Axes
from .prepared import Prepared
from .tails import LEAST_VARIANCE, ordinary_length
from .trial import ALLOWANCE, MOSTLY, Trial, stretches

MOST_JUDGED = 256
"""So many rows vote for all."""
SLIGHT = 0.1
"""Whatever else is allowed for, a row on a line has no more than this share of its length beside it."""
HEAVY_TAIL_ERROR = 0.02
"""The share that a trial may put beside a source when chance correlates the sources' extremes: 8 degrees."""
ALIKE = 0.98
"""Rows are alike if their mean has this share of their length."""
ORDINARY_SIGNAL, CROSSTALK = 10.0, 0.005
"""What the other channels may hold while one is wild: so many mean lengths, and that share of the row's."""
RECURRING = 3
"""Fewer rows may share a line by luck."""
ONE_BURST = 3
"""Rows are a single event if last - first < ONE_BURST * count."""
TAIL_ROWS = 32
"""Enough to tell the weight of a tail to within a fifth."""
IMPLAUSIBLE, IMPOSSIBLE = 8.0, 14.0
"""In nats: once in 3,000 data sets, and once in a million."""
NEAR, OFTEN = 0.2, 0.35
"""In standard deviations, and as a share of the time. A Laplace source is that near its mode for 0.25."""
PAUSE_ROWS = 2048


def are_pauses(fills: Array, whole: Prepared) -> bool:
    """Whether the sources of the `whole` often rest, in the other rows too, where they do in the `fills`."""
    w, n = Trial.on(whole, fills).fit.w, whole.recording.n_rows
    others = np.setdiff1d(one_in_each(max(1, (n - len(fills)) // PAUSE_ROWS), n), fills)
    distances = np.abs(whole.components(others, w) - whole.components(fills[[len(fills) // 2]], w)).T
    shares = np.mean(distances**2 < NEAR**2 * np.mean(distances**2, axis=0), axis=0)
    return shares.mean() > OFTEN and shares.min() > OFTEN / len(w)


def find_extremes(trial: Trial, whole: Prepared, mildest: Array, has_spikes: bool) -> Array:
    """The wild candidates that belong to a source: as its spikes, or as what its heavy tail is bound to have.

    A verdict that is not one on each row covers only the `mildest` candidates, since it may hide a glitch.
    `has_spikes` says that other candidates have proved to be signal.
    """
    rest, w = trial.rest, trial.fit.w
    floor = trial.is_floor
    is_mixed = _is_mixed(w[trial.is_source & ~floor], rest.axes)
    takes_most = 2 * np.count_nonzero(stretches(rest, whole) ** 2 > 1 / 4) < len(whole.axes.matrix)
    rows = _WildRows.of(trial)
    recur = rows.recur()
    are_garbage = len(trial.candidates) > RECURRING * w.shape[1] and recur.mean() < SLIGHT
    if takes_most and not (is_mixed or are_garbage):  # the rest is the sensors' noise, and these are the data
        return np.union1d(mildest, rows.decide(recur, mildest))

    tail = _tail_lengths(rest)
    has_heavy_tail = tail.max() > rows.ordinary
    from_silence = floor.any() & rows.rise_from(w[floor])
    rank_falls = len(rest.axes.matrix) < len(whole.axes.matrix)
    are_beyond_trial = takes_most and trial.is_partial  # they may be the spikes of sources that it lacks

    # Where the sources reach all channels and vary, what reaches one or never varies is taken for a fault.
    in_one_channel = is_mixed & rows.lie_in_one_channel()
    are_faults = in_one_channel | (is_mixed and not takes_most and rows.are_alike())
    is_signal = (recur | rows.build_up()) & ~are_faults
    is_signal |= recur & (has_spikes or rank_falls)
    is_signal |= (from_silence | rank_falls | are_beyond_trial) & ~in_one_channel
    may_be_peaks = has_heavy_tail and _surprise(rows.lengths[~is_signal & ~are_faults], tail) < IMPOSSIBLE
    least_error = HEAVY_TAIL_ERROR * (may_be_peaks & ~are_faults)
    is_signal |= rows.lie_along(w, least_error) & (has_heavy_tail or len(trial.candidates) >= RECURRING)
    if has_heavy_tail and _surprise(rows.lengths[~is_signal & ~are_faults], tail) < IMPLAUSIBLE:
        is_signal |= ~are_faults
    return rows.decide(is_signal, mildest)


def _is_mixed(w: Array, axes: Axes) -> bool:
    """Whether most of these sources are more than the noise of one channel each."""
    channels = axes.matrix.T[axes.is_live]
    when_white = np.abs(w @ unit_rows(channels).T) ** 2
    as_stored = np.abs(unit_rows(w.conj() @ axes.inverse.T / axes.scale))[:, axes.is_live] ** 2
    is_spread = np.minimum(when_white, as_stored).max(axis=1) < 1 - SLIGHT
    return bool(2 * is_spread.sum() > len(w))


@dataclass(frozen=True)
class _WildRows:
    """Some of a trial's candidates, evenly spread."""

    trial: Trial
    times: Array
    shapes: Array
    """Centred, on a scale where the rows of the rest have a mean length of 1."""
    white: Array
    """With what PCA has cut, which may take the place of the weakest axis."""
    lengths: Array
    ordinary: float

    @classmethod
    def of(cls, trial: Trial) -> Self:
        axes = trial.rest.axes
        centred = trial.sample[:: -(-len(trial.sample) // MOST_JUDGED)]
        white = axes.whitened_with_rest(centred)
        ordinary = ordinary_length(trial.rest.n, len(axes.matrix))
        times = trial.candidates[np.arange(len(white)) * len(trial.candidates) // len(white)]
        return cls(trial, times, centred / axes.scale, white, squared_lengths(white), ordinary)

    @property
    def slack(self) -> Array:
        """How much of each may lie beside its source: as much as a row of the rest holds."""
        return np.minimum(self.trial.rest.samples.largest_square, SLIGHT * self.lengths)

    def lie_along(self, w: Array, least_error: Array) -> Array:
        along = np.abs(self.white[:, : w.shape[1]] @ w.T).max(axis=1) ** 2
        error = np.clip(ALLOWANCE * self.trial.errors.sum(), least_error, SLIGHT)
        return (1 - error) * self.lengths - along < self.slack

    def rise_from(self, floor: Array) -> Array:
        """Whether they lie in those components, and in what the rest has no axes for."""
        kept, cut = np.hsplit(self.white, [floor.shape[1]])
        return squared_lengths(kept @ floor.T) + squared_lengths(cut) > MOSTLY * self.lengths

    def recur(self) -> Array:
        """Whether they share a line with others from another time. k sources can fill k lines."""
        directions, candidates, count = unit_rows(self.white), self.trial.candidates, len(self.white)
        squared_sines = 1 - np.abs(directions @ directions.conj().T) ** 2
        off_line = np.minimum.outer(self.lengths, self.lengths) * squared_sines
        on_line = off_line < np.minimum.outer(self.slack, self.slack)
        shares = on_line.mean(axis=1)
        spans = np.ptp(np.where(on_line, self.times, self.times[:, None]), axis=1)
        least_share = max(RECURRING / count, 1 / (2 * self.trial.fit.w.shape[1]))
        return (shares >= least_share) & (spans > ONE_BURST * shares * len(candidates))

    def build_up(self) -> Array:
        """Whether their burst swells as a blink does, by no more than half of its peak from row to row."""
        spacing = len(self.trial.candidates) / len(self.times)
        is_first = np.diff(self.times, prepend=-np.inf) > 2 * spacing
        sizes, firsts = np.sqrt(self.lengths), np.flatnonzero(is_first)
        rises = sizes - np.roll(sizes, 1) * ~is_first
        is_gradual = 2 * np.maximum.reduceat(rises, firsts) < np.maximum.reduceat(sizes, firsts)
        return is_gradual[np.cumsum(is_first) - 1]

    def lie_in_one_channel(self) -> Array:
        lengths = squared_lengths(self.shapes)
        elsewhere = lengths - np.abs(self.shapes).max(axis=1) ** 2
        return elsewhere < np.minimum(ORDINARY_SIGNAL + CROSSTALK * lengths, SLIGHT * lengths)

    def are_alike(self) -> bool:
        common = squared_lengths(self.shapes.mean(axis=0)) / squared_lengths(self.shapes).mean()
        return len(self.shapes) >= RECURRING and bool(common > ALIKE)

    def decide(self, is_signal: Array, mildest: Array) -> Array:
        """The candidates that are signal. A minority is luck, and the mild rows of a burst have no say."""
        has_a_say = self.lengths >= min(self.ordinary, self.lengths.max())
        candidates = self.trial.candidates
        if is_signal[has_a_say].mean() < 0.5:
            return candidates[:0]
        return candidates[is_signal | ~has_a_say] if len(is_signal) == len(candidates) else mildest


def _tail_lengths(rest: Prepared) -> Array:
    """Of the longest rows, each with its own part in the whitening taken out."""
    lengths = squared_lengths(rest.samples.reduce(Extremes(TAIL_ROWS)).rows.astype(np.float64))
    return np.maximum(lengths / np.maximum(1 - (1 + lengths) / rest.n, LEAST_VARIANCE), 1)


def _surprise(lengths: Array, tail: Array) -> float:
    """Minus the log of the chance that the `tail`, continued as a power law (Hill, 1975), has such rows."""
    weight = np.mean(np.log(tail / tail.min()))
    excess = np.log(np.maximum(np.sort(lengths)[::-1] / tail.max(), 1))
    ranks = np.arange(1, len(lengths) + 1)
    return np.max(ranks * excess, initial=0) / (weight + 1e-6)
