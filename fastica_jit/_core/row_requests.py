"""Requests that pick out rows."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .block import Block
from .request import Request
from .types import Array


class Picked(NamedTuple):
    numbers: Array
    rows: Array


@dataclass(frozen=True)
class FirstNonFinite(Request[Picked]):
    """The first row that holds NaN or infinity, if any."""

    def evaluate(self, block: Block) -> Picked:
        is_bad = ~block.to_host(block.xp.all(block.xp.isfinite(block.rows), axis=1))
        is_first = is_bad & (np.cumsum(is_bad) == 1)
        return Picked(block.index[is_first], block.select(is_first))

    def merge(self, earlier: Picked, later: Picked) -> Picked:
        return earlier if len(earlier.numbers) else later


@dataclass(frozen=True)
class AllRows(Request[list[Picked]]):
    """Every row, block by block. It is for rows that have been projected to a few numbers."""

    def evaluate(self, block: Block) -> list[Picked]:
        return [Picked(block.index, block.to_host(block.rows))]


class Ranked(NamedTuple):
    peaks: Array
    rows: Array


@dataclass(frozen=True)
class Extremes(Request[Ranked]):
    """The `count` rows with the largest single entries, in their own order."""

    count: int

    def evaluate(self, block: Block) -> Ranked:
        peaks = block.to_host(block.xp.max(block.xp.abs(block.rows), axis=1))
        chosen = self._largest(peaks)
        return Ranked(peaks[chosen], block.select(chosen))

    def merge(self, earlier: Ranked, later: Ranked) -> Ranked:
        peaks, rows = map(np.concatenate, zip(earlier, later))
        chosen = self._largest(peaks)
        return Ranked(peaks, rows) if chosen.all() else Ranked(peaks[chosen], rows[chosen])

    def answer_size(self, width: int) -> int:
        return self.count * width

    def _largest(self, peaks: Array) -> Array:
        chosen = np.ones(len(peaks), bool)
        if len(peaks) > self.count:
            chosen[np.argpartition(-peaks, self.count)[self.count :]] = False
        return chosen
