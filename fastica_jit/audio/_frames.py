"""The short-time Fourier transform and its inverse, a few frames at a time.

Frames overlap by half, under the root of a Hann window. Frame t covers hops t - 1 and t of the waveform.
"""

import functools
from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .._core.types import Array
from ..methods._sets.stack import Stack
from ._microphones import Microphones

CACHED_NUMBERS = 2**17
"""Samples of the frames that are worked on together. Larger temporaries cost more than the transform."""


class Frames:
    def __init__(self, microphones: Microphones, amplitudes: Array) -> None:
        """Of each microphone over its amplitude."""
        self.microphones, self._hop = microphones, microphones.hop
        self._runtime, self._spans = microphones.recording.runtime, list(microphones.spans())
        self._step = max(2, CACHED_NUMBERS // (2 * self._hop * len(microphones.columns)))
        factors = (1 / amplitudes).astype(np.float32)[:, None, None]
        self._analysis = {length: _window(length) * factors for length in (self._hop, 2 * self._hop)}
        self._synthesis = _window(2 * self._hop)

    def stacks(self, chosen: Array, gains: Array) -> tuple[Stack, Stack]:
        """The spectra of the middle halves of the `chosen` frames, and of those themselves.

        The samples of each hop are first multiplied by its row of `gains`, one for each of its ticks.
        """
        hop, shape = self._hop, (len(chosen), len(self.microphones.columns))
        short = Stack((hop // 2 + 1, *shape), True, self._runtime, "short frames")
        long = Stack((hop + 1, *shape), True, self._runtime)
        padded = np.pad(gains.astype(np.float32), ((1, 1), (0, 0)), mode="edge")
        gains = np.hstack([padded[chosen], padded[chosen + 1]])

        def fill(frames: Array, first: int, some: slice) -> None:
            picked = frames[:, chosen[some] - first]
            if gains[some].min() < 1:
                picked *= gains[some].repeat(2 * hop // gains.shape[1], axis=1)
            long.fill(self._analyse(picked).T, first_sample=some.start)
            short.fill(self._analyse(picked[..., hop // 2 : -hop // 2]).T, first_sample=some.start)

        for first, end in self._spans:
            low, high = chosen.searchsorted([first, end + 1])
            if low < high:
                self._in_groups(functools.partial(fill, self._read(first, end), first), low, high)
        return short, long

    def each_stretch(self, work: Callable[[int, Array], None]) -> None:
        """Call it with a frame's number, and spectra (microphones, frames, bins) from there on.

        Each stretch ends with the frame that the next one begins with.
        """

        def serve(frames: Array, first: int, some: slice) -> None:
            work(some.start, self._analyse(frames[:, some.start - first : some.stop - first + 1]))

        for first, end in self._spans:
            self._in_groups(functools.partial(serve, self._read(first, end), first), first, end)

    def synthesize(self, spectra: Array) -> Array:
        """The samples (sources, hops * hop) between the middles of the first and the last frame."""
        frames = scipy.fft.irfft(spectra)
        frames *= self._synthesis
        return (frames[:, :-1, self._hop :] + frames[:, 1:, : self._hop]).reshape(len(frames), -1)

    def _in_groups(self, work: Callable[[slice], None], low: int, high: int) -> None:
        groups = [slice(start, min(start + self._step, high)) for start in range(low, high, self._step)]
        self._runtime.each(work, groups)

    def _read(self, first: int, end: int) -> Array:
        """(microphones, frames, samples), with frame `end` too."""
        samples = self.microphones.read(first - 1, end + 1)
        return sliding_window_view(samples, 2 * self._hop, axis=1)[:, :: self._hop]

    def _analyse(self, frames: Array) -> Array:
        return scipy.fft.rfft(frames * self._analysis[frames.shape[-1]])


def _window(length: int) -> Array:
    return np.sin(np.float32(np.pi / length) * np.arange(0.5, length, dtype=np.float32))
