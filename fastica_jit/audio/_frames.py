"""The short-time Fourier transform and its inverse, a stretch of frames at a time.

Frames overlap by half, under the root of a Hann window. Frame t covers hops t - 1 and t of the waveform.
"""

from collections.abc import Iterator

import numpy as np
import scipy.fft

from .._core.recording import Recording
from .._core.types import Array

NUMBERS_AT_ONCE = 2**21
"""Samples of all microphones. A clip that has no more is transformed only once."""
BYTES_PER_NUMBER = 64
"""As read, centred and framed; its spectra, and the sources' spectra and frames."""
SHARE_OF_ROOM = 0.25


class Frames:
    def __init__(self, recording: Recording, hop: int, columns: Array, mean: Array, scale: Array) -> None:
        """Of some `columns`, less their mean and divided by their scale."""
        self._recording, self._columns, self._mean, self._scale = recording, columns, mean, scale
        self.hop = hop
        self.n_hops = -(-recording.n_rows // hop)
        self.count = self.n_hops + 1
        self._window = np.sin(np.pi / 2 / hop * (np.arange(2 * hop) + 0.5)).astype(np.float32)
        runtime = recording.runtime
        affordable = min(NUMBERS_AT_ONCE, SHARE_OF_ROOM * runtime.budget.planned_room / BYTES_PER_NUMBER)
        self._step = min(self.n_hops, max(1, int(affordable) // (hop * recording.n_columns)))
        n_bytes = BYTES_PER_NUMBER * (self._step + 2) * hop * recording.n_columns
        runtime.budget.reserve(n_bytes, "Transforming the sound", "frames")
        self._latest: tuple[int, Array] | None = None

    def stretches(self) -> Iterator[tuple[int, Array]]:
        """The first frame's number, and spectra (microphones, frames, bins). Each repeats the last frame."""
        for first in range(0, self.n_hops, self._step):
            if self._latest is None or self._latest[0] != first:
                self._latest = first, self._analyse(first, min(first + self._step, self.n_hops) + 1)
            yield self._latest

    def synthesize(self, spectra: Array) -> Array:
        """The samples (sources, hops * hop) between the middles of the first and the last frame."""
        frames = scipy.fft.irfft(spectra, workers=self._recording.runtime.workers)
        frames *= self._window
        return (frames[:, :-1, self.hop :] + frames[:, 1:, : self.hop]).reshape(len(frames), -1)

    def _analyse(self, first: int, end: int) -> Array:
        recording, start = self._recording, (first - 1) * self.hop
        padded = np.zeros((len(self._columns), (end - first + 1) * self.hop), np.float32)
        low, high = max(start, 0), min(end * self.hop, recording.n_rows)
        rows = recording.take_stretch(low, high)
        for channel, column, mean, scale in zip(padded, self._columns, self._mean, self._scale):
            np.divide(rows[:, column] - mean, scale, out=channel[low - start : high - start])
        recording.runtime.progress.count(high - low)
        frames = np.lib.stride_tricks.sliding_window_view(padded, 2 * self.hop, axis=1)[:, :: self.hop]
        return scipy.fft.rfft(frames * self._window, workers=recording.runtime.workers)
