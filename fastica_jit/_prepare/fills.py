"""Candidates of the first kind: rows in which a channel holds a fill value, or stands still."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.block import Block
from .._core.moment_requests import LEVEL_ROWS
from .._core.recording import NO_ROWS, Recording
from .._core.request import Request
from .._core.types import Array
from .rounding import STRETCH_ROWS, stretches_of
from .spread import Spread

SAMPLE_ROWS = 4096
"""A fill value then shows from 0.2% of the rows on. Rarer ones do harm only if they are wild."""
SAMPLED, FEWEST_NUMBERS = 8, 2**15
"""Short data has a smaller sample, of max(its values / SAMPLED, FEWEST_NUMBERS) values."""
FREQUENT = 8
"""count >= FREQUENT * (the count of a value beside it, and of a typical one) makes a fill value."""
EDGE_SHARE, EDGE_WIDTH = 0.01, 0.2
"""A last value is a floor or a ceiling, if that share of the others lies within that part of their range."""
MOST_REPEATS = 0.25
"""A channel that repeats its value more often holds states or counts, and its runs mean nothing."""
RUN_CHANCE = 1e-12
"""A channel stands still in a run if P(repeat) ** (length - 1) < RUN_CHANCE."""


def rows_to_sample(recording: Recording) -> Array:
    """Those that the survey shall pick for `find_fills`."""
    return _sample_rows(recording.n_rows, recording.width, recording.runtime.task_numbers // 4)


def find_fills(recording: Recording, spread: Spread) -> Array:
    """The rows in which all channels are held, or one is that moves for most of the time."""
    if not spread.picked:
        return NO_ROWS
    recording = recording.as_stored()  # centring gives a fill value another one in each recording of a list
    sample = recording.take(rows_to_sample(recording)) if len(recording.seams) else np.vstack(spread.picked)
    values = fill_values(sample.T)
    if not values and not spread.has_runs:
        return NO_ROWS
    rule = _Rule(values, *_movement(sample, values))
    if not values and not rule.moves.any():
        return NO_ROWS
    n, n_blank, n_held = recording.reduce(_CountHeld(rule))
    drops_out = 2 * n_held < n
    if not n_blank and not n_held[drops_out].any():
        return NO_ROWS
    return np.concatenate(recording.reduce(_HeldRows(rule, drops_out)))


def have_fills(stack: Array) -> Array:
    """For each of a stack of short problems, of shape (rows, columns), whether it has a fill value."""
    count, n, p = stack.shape
    index = _sample_rows(n, p, n * p)
    columns = (stack if len(index) == n else stack[:, index]).mT.reshape(count * p, -1)
    return np.bincount(np.fromiter(fill_values(columns), int) // p, minlength=count) > 0


def fill_values(columns: Array) -> dict[int, Array]:
    """Those of each column that has any, given a sample of shape (columns, rows)."""
    if columns.shape[1] < FREQUENT**2:
        return {}
    ordered = np.sort(np.ascontiguousarray(columns))
    (repeating,) = (ordered[:, FREQUENT - 1 :] == ordered[:, : 1 - FREQUENT]).any(axis=1).nonzero()
    if not len(repeating):
        return {}
    ordered = ordered[repeating]
    starts, counts = _runs(ordered)
    column, place = np.divmod(starts, ordered.shape[1])
    below = np.where(place > 0, np.roll(counts, 1), 1)
    above = np.where(place + counts < ordered.shape[1], np.roll(counts, -1), 1)
    stands_out = counts >= FREQUENT * np.maximum(below, above)
    stands_out[stands_out] = ~_are_limits(ordered, column[stands_out], place[stands_out], counts[stands_out])
    stands_out &= counts >= FREQUENT * _typical(counts, column, stands_out)[column]
    values, column = ordered.ravel()[starts[stands_out]], repeating[column[stands_out]]
    holders, firsts = np.unique(column, return_index=True)
    return dict(zip(holders.tolist(), np.split(values, firsts[1:])))


def _sample_rows(n: int, width: int, most_numbers: int) -> Array:
    numbers = min(max(n * width // SAMPLED, FEWEST_NUMBERS), SAMPLE_ROWS * width, most_numbers)
    return stretches_of(n, -(-numbers // (width * STRETCH_ROWS)), STRETCH_ROWS)


def _typical(counts: Array, column: Array, stands_out: Array) -> Array:
    """For each column, how often the value of a row occurs, on average over those that do not stand out."""
    ordinary = counts * ~stands_out
    return np.bincount(column, ordinary**2) / np.maximum(np.bincount(column, ordinary), 1)


def _are_limits(ordered: Array, column: Array, place: Array, counts: Array) -> Array:
    """Which of these runs are where a channel is clipped: at an end of its range, and crowded by the rest."""
    n_others = ordered.shape[1] - counts
    is_lowest, is_highest = place == 0, place == n_others
    margin = (EDGE_SHARE * n_others).astype(int)
    first = np.minimum(counts * is_lowest + margin, ordered.shape[1] - 1)
    last = counts * is_lowest + n_others - 1 - margin
    low, high, value = (ordered[column, at].astype(np.float64) for at in (first, last, place))
    distance = np.where(is_lowest, low - value, value - high)
    return (is_lowest | is_highest) & (distance <= EDGE_WIDTH * (high - low))


def _runs(columns: Array) -> tuple[Array, Array]:
    """Where each run of one value starts in the flattened (columns, rows), and its length."""
    is_new = np.ones(columns.shape, bool)
    is_new[:, 1:] = columns[:, 1:] != columns[:, :-1]
    starts = np.flatnonzero(is_new)
    return starts, np.diff(starts, append=columns.size)


def _movement(sample: Array, values: dict[int, Array]) -> tuple[Array, int]:
    """Which columns move, and the length from which a run in those is no chance."""
    repeats = _repeats(sample)
    is_telling = ~_are_filled(sample, values)[1:]
    if len(repeated := sample[1:][repeats.all(axis=1)]):  # padding has one such row, and sorted states many
        is_telling &= (sample[1:] != repeated[len(repeated) // 2]).any(axis=1, keepdims=True)
    overall = np.sort(_share(repeats, is_telling))
    in_most_columns = overall[3 * (len(overall) - 1) // 4]  # a few may hold triggers
    chance = np.maximum(_share(repeats, is_telling & ~_in_runs(repeats, LEVEL_ROWS)[1:]), in_most_columns)
    moves = chance < MOST_REPEATS
    most = chance[moves].max(initial=RUN_CHANCE)
    return moves, max(1 + int(np.log(RUN_CHANCE) / np.log(most)), LEVEL_ROWS)


def _share(holds: Array, among: Array) -> Array:
    return (holds & among).sum(axis=0) / (among.sum(axis=0) + 1)


def _repeats(rows: Array) -> Array:
    return rows[1:] == rows[:-1]


def _in_runs(repeats: Array, length: int) -> Array:
    """Which values are in a run of that `length` or more, given which of them equal the next."""
    in_runs = np.zeros_like(repeats, shape=(len(repeats) + 1, repeats.shape[1]))  # mixed layouts are slow
    n_starts = max(0, len(in_runs) - length + 1)
    starts = repeats[:n_starts].copy(order="K")
    for offset in range(1, length - 1):
        starts &= repeats[offset : offset + n_starts]
    for offset in range(length):
        in_runs[offset : offset + n_starts] |= starts
    return in_runs


def _are_filled(rows: Array, values: dict[int, Array]) -> Array:
    is_filled = np.zeros(rows.shape, bool)
    for column, own in values.items():
        is_filled[:, column] = np.isin(rows[:, column], own)
    return is_filled


class _Rule(NamedTuple):
    values: dict[int, Array]
    moves: Array
    shortest_run: int

    def on(self, block: Block) -> tuple[Array, Array]:
        """Which cells are held, and which rows are so in every channel that moves."""
        rows = block.to_host(block.rows)
        is_held = _are_filled(rows, self.values) | _in_runs(_repeats(rows), self.shortest_run) & self.moves
        return is_held, np.logical_and(is_held[:, self.moves].all(axis=1), self.moves.any())


class _HeldCounts(NamedTuple):
    n: int
    n_blank: int
    n_held: Array
    """For each column, with the blank rows."""


@dataclass(frozen=True)
class _CountHeld(Request[_HeldCounts]):
    rule: _Rule

    def evaluate(self, block: Block) -> _HeldCounts:
        is_held, is_blank = self.rule.on(block)
        return _HeldCounts(len(is_held), int(is_blank.sum()), (is_held | is_blank[:, None]).sum(axis=0))


@dataclass(frozen=True)
class _HeldRows(Request[list[Array]]):
    """The numbers of the rows that are blank, or held in any of the `columns`, block by block."""

    rule: _Rule
    columns: Array

    def evaluate(self, block: Block) -> list[Array]:
        is_held, is_blank = self.rule.on(block)
        return [block.index[is_blank | is_held[:, self.columns].any(axis=1)]]
