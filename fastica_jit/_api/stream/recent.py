"""The latest rows of a stream, and which of its rows and channels can be used."""

from typing import NamedTuple

import numpy as np

from ..._core.types import Array
from ..._result.archive import storable

DYING_SHARE, LEAST_DYING_ROWS = 1 / 20, 16
"""A channel has died after max(DYING_SHARE * window, LEAST_DYING_ROWS) rows of one value, or of none."""
LARGEST = np.float64(1e300)
"""Beyond it, differences may overflow."""


class Usable(NamedTuple):
    rows: Array
    """With zeros in the dead channels."""
    numbers: Array
    """From the start of the stream."""
    has_gaps: Array
    """The rows that lack a value in a live channel."""
    is_dead: Array


@storable
class RecentRows(NamedTuple):
    rows: Array
    """Oldest first, with NaN for every value that is missing or stuck."""
    last_row: Array
    """As it came."""
    run_lengths: Array
    """For how many rows each channel has had that value."""
    n_seen: int

    @classmethod
    def empty(cls, n_columns: int) -> "RecentRows":
        rows, nothing = np.empty((0, n_columns), np.float32), np.full(n_columns, np.nan)
        return cls(rows, nothing, np.zeros(n_columns, int), 0)

    def extended(self, block: Array, window: int, finds_stuck: bool) -> "RecentRows":
        """By a block of at most `window` rows."""
        first = max(0, len(self.rows) + len(block) - window)
        rows = np.concatenate([self.rows[first:], np.where(np.abs(block) < LARGEST, block, np.nan)])
        run_lengths = _run_lengths(block, self.last_row, self.run_lengths)
        if finds_stuck:
            _blank_runs(rows, run_lengths, _dying_rows(window))
        return RecentRows(rows, block[-1].copy(), run_lengths[-1], self.n_seen + len(block))

    def usable(self, window: int) -> Usable:
        """A channel is dropped as soon as it dies, since the other channels' rows are as good as ever.

        It returns once it has half of the rows. Where all channels are missing, the fault is not theirs.
        """
        is_missing, numbers = np.isnan(self.rows), np.arange(self.n_seen - len(self.rows), self.n_seen)
        if not is_missing.any():
            return Usable(self.rows, numbers, is_missing[:, 0].copy(), is_missing[0].copy())
        own_fault = is_missing[~is_missing.all(axis=1)]
        is_dead = own_fault[-_dying_rows(window) :].all(axis=0) | (2 * own_fault.sum(axis=0) > len(own_fault))
        return Usable(np.where(is_dead, 0, self.rows), numbers, is_missing[:, ~is_dead].any(axis=1), is_dead)


def _dying_rows(window: int) -> int:
    return max(round(DYING_SHARE * window), LEAST_DYING_ROWS)


def _run_lengths(block: Array, last_row: Array, before: Array) -> Array:
    """For each value, how many rows up to it have been the same."""
    numbers = np.arange(len(block))[:, None]
    starts = np.where(block == np.vstack([last_row, block[:-1]]), -before, numbers)
    return numbers + 1 - np.maximum.accumulate(starts, axis=0)


def _blank_runs(rows: Array, run_lengths: Array, limit: int) -> None:
    """Those that reach the limit, from their start on. The lengths are for the last rows."""
    first = len(rows) - len(run_lengths)
    rows[first:][run_lengths > limit] = np.nan
    for row, column in np.argwhere(run_lengths == limit):
        rows[max(0, first + row + 1 - limit) : first + row + 1, column] = np.nan
