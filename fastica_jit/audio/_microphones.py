"""Reading the microphones of a recording, a stretch at a time and in step with each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._core.recording import Recording
from .._core.types import Array
from .._prepare.spread import Spread

NUMBERS_AT_ONCE = 2**21
"""Samples of all microphones. A clip that has no more is read only once."""
BYTES_PER_NUMBER = 64
"""As read, centred and framed; its spectra, and the sources' spectra and frames."""
SHARE_OF_BUDGET = 0.25


@dataclass(frozen=True)
class Microphones:
    """Some `columns`, less their mean, over their scale, and delayed so that they are in step."""

    recording: Recording
    hop: int
    columns: Array
    mean: Array
    scale: Array
    delays: Array

    @classmethod
    def varying(cls, recording: Recording, hop: int, spread: Spread) -> Self:
        (columns,) = spread.deviation.nonzero()
        return cls(recording, hop, columns, spread.mean[columns], spread.deviation[columns], 0 * columns)

    @property
    def n_hops(self) -> int:
        return -(-(self.recording.n_rows + int(self.delays.max(initial=0))) // self.hop)

    def only(self, chosen: Array) -> Self:
        if np.array_equal(chosen, range(len(self.columns))):
            return self  # with what it has read
        fields = self.columns, self.mean, self.scale, self.delays
        return type(self)(self.recording, self.hop, *(field[chosen] for field in fields))

    def spans(self, hops: range | None = None) -> Iterator[tuple[int, int]]:
        """As many hops at a time as there is room for."""
        hops = hops or range(self.n_hops)
        return ((first, min(first + self._step, hops.stop)) for first in hops[:: self._step])

    def read(self, first: int, end: int) -> Array:
        """The samples (microphones, hops * hop) of these hops, from -1 on, with 0 outside the recording."""
        if self._step < self.n_hops:
            return self._read(first, end)
        return self._whole[:, (first + 1) * self.hop : (end + 1) * self.hop]

    @cached_property
    def _step(self) -> int:
        budget, per_hop = self.recording.runtime.budget, self.hop * self.recording.n_columns
        affordable = min(NUMBERS_AT_ONCE, SHARE_OF_BUDGET * budget.planned / BYTES_PER_NUMBER)
        step = min(self.n_hops, max(1, int(affordable) // per_hop))
        budget.reserve(BYTES_PER_NUMBER * (step + 2) * per_hop, "Transforming the sound", "frames")
        return step

    @cached_property
    def _whole(self) -> Array:
        return self._read(-1, self.n_hops + 1)

    def _read(self, first: int, end: int) -> Array:
        recording, start, stop = self.recording, first * self.hop, end * self.hop
        samples = np.zeros((len(self.columns), stop - start), np.float32)
        for delay in set(self.delays.tolist()):
            low, high = max(start - delay, 0), min(stop - delay, recording.n_rows)
            if low >= high:
                continue
            rows = recording.take_stretch(low, high)
            for i in np.flatnonzero(self.delays == delay):
                centred = rows[:, self.columns[i]] - self.mean[i]
                np.divide(centred, self.scale[i], out=samples[i, low + delay - start : high + delay - start])
        recording.runtime.progress.count(stop - start)
        return samples
