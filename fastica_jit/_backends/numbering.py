"""The row numbers of packed samples, which take no room while the rows are consecutive."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from .._core.types import Array


class Numbering(NamedTuple):
    """From each of the rising `slots` on, consecutive slots hold consecutive rows, starting at `rows`."""

    slots: Array
    rows: Array

    @classmethod
    def of(cls, index: Array, first_slot: int = 0) -> Self:
        """For the sorted row numbers `index`, in consecutive slots."""
        is_one_run = len(index) > 0 and index[-1] - index[0] == len(index) - 1
        starts = np.zeros(1, int) if is_one_run else np.flatnonzero(np.diff(index, prepend=-2) != 1)
        return cls(first_slot + starts, index[starts])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts)))

    def at(self, slots: Array) -> Array:
        runs = self.slots.searchsorted(slots, side="right") - 1
        return self.rows[runs] + (slots - self.slots[runs])
