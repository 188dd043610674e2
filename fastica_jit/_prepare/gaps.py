"""Gaps: long runs of one value, in channels that otherwise move."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._core.block import Block
from .._core.linalg import one_in_each
from .._core.moment_requests import LEVEL_ROWS
from .._core.recording import NO_ROWS
from .._core.request import Request
from .._core.types import Array
from .prepared import Prepared
from .trial import Trial

SHORTEST_GAP = 2 * LEVEL_ROWS
"""A run so long always covers one of the groups that the first pass checks."""
MOST_REPEATS = 0.25
"""How often a channel that moves may repeat a value. It then makes such a run once in a billion rows."""
RESTING_SHARE = 0.1
"""Of the channels: a few may hold a trigger. If more of them often repeat, any other may at times."""
LEAST_LEFT = 0.1
"""The share of the rows that must lie outside the gaps. With less, standing still is the data's nature."""
NEAR, OFTEN = 0.2, 0.35
"""In standard deviations, and as a share of the time. A Laplace source is that near its mode for 0.25."""
SAMPLE_ROWS = 2048


def find_gaps(prepared: Prepared) -> Array:
    """The rows in which all channels stand still, or one does that moves for most of the time."""
    recording = prepared.recording.as_stored()  # a mean that holds a huge fill value rounds the others away
    is_constant = np.repeat(~prepared.axes.is_live, recording.width // recording.n_columns)
    n, blank, stuck, repeats = recording.reduce(_CountRuns())
    filled = n - blank
    moves = repeats < MOST_REPEATS * (n - stuck)
    drops_out = moves & (stuck > 0) & (2 * (stuck - blank) < filled)
    n_resting = np.count_nonzero(~moves & ~is_constant)
    if not drops_out.any() or n_resting > 1 + RESTING_SHARE * len(moves):
        return NO_ROWS
    rows = np.concatenate(recording.reduce(_InRuns(drops_out)))
    left = n - len(rows)
    return rows if left > max(filled / 2, LEAST_LEFT * n) else rows[:0]


def is_pause(gaps: Array, trial: Trial) -> bool:
    """Whether the sources of a `trial` that has the `gaps` often rest where they do in those rows."""
    whole, w = trial.rest, trial.fit.w
    n = whole.recording.n_rows
    others = np.setdiff1d(one_in_each(max(1, n // SAMPLE_ROWS), n), gaps)
    distances = np.abs((whole.white(others) - whole.white(gaps[[len(gaps) // 2]])) @ w.T)
    is_near = distances**2 < NEAR**2 * np.mean(distances**2, axis=0)
    shares = is_near.mean(axis=0)
    return shares.mean() > OFTEN and shares.min() > OFTEN / len(w)


class _RunCounts(NamedTuple):
    n: int
    blank: int
    """Rows that are in a run in every column."""
    stuck: Array
    """For each column, the rows in runs."""
    repeats: Array
    """For each column, the other rows that repeat the one before."""


class _CountRuns(Request[_RunCounts]):
    def evaluate(self, block: Block) -> _RunCounts:
        repeats = _repeats(block)
        stuck = _in_runs(repeats)
        loose = repeats & ~stuck[1:]
        return _RunCounts(len(stuck), int(stuck.all(axis=1).sum()), stuck.sum(axis=0), loose.sum(axis=0))


@dataclass(frozen=True)
class _InRuns(Request[list[Array]]):
    """The numbers of the rows that are in a run in any of the `columns`, block by block."""

    columns: Array

    def evaluate(self, block: Block) -> list[Array]:
        stuck = _in_runs(_repeats(block)[:, self.columns])
        return [block.index[stuck.any(axis=1)]]


def _repeats(block: Block) -> Array:
    return block.to_host(block.rows[1:, :] == block.rows[:-1, :])


def _in_runs(repeats: Array) -> Array:
    """Which values are in a run of SHORTEST_GAP or more, given which of them equal the next."""
    stuck = np.zeros_like(repeats, shape=(len(repeats) + 1, repeats.shape[1]))  # mixed layouts are slow
    n_starts = max(0, len(stuck) - SHORTEST_GAP + 1)
    starts = repeats[:n_starts].copy(order="K")
    for offset in range(1, SHORTEST_GAP - 1):
        starts &= repeats[offset : offset + n_starts]
    for offset in range(SHORTEST_GAP):
        stuck[offset : offset + n_starts] |= starts
    return stuck
