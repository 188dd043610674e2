"""The short-time Fourier transform and its inverse, a few frames at a time.

Frames overlap by half, under the root of a Hann window. Frame t covers hops t - 1 and t of the waveform.
"""

import functools
from collections.abc import Callable

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

from .._core.types import Array
from ..methods._stack import Stack
from ._microphones import Microphones

CACHED_NUMBERS = 2**17
"""Samples of the frames that are worked on together. Larger temporaries cost more than the transform."""


class Frames:
    def __init__(self, microphones: Microphones) -> None:
        self.microphones, self._hop = microphones, microphones.hop
        self._runtime, self._spans = microphones.recording.runtime, list(microphones.spans())
        self._step = max(2, CACHED_NUMBERS // (2 * self._hop * len(microphones.columns)))
        self._windows = {length: _window(length) for length in (self._hop, 2 * self._hop)}
        self._spectra: Array | None = None
        """Those of a clip that is only one span, which then serve the output too."""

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
            picks, is_plain = chosen[some] - first, gains[some].min() == 1
            picked = frames[:, picks]
            if not is_plain:
                picked *= gains[some].repeat(2 * hop // gains.shape[1], axis=1)
            spectra = (
                self._spectra[:, picks] if is_plain and self._spectra is not None else self._analyse(picked)
            )
            long.fill(spectra.T, first_sample=some.start)
            short.fill(self._analyse(picked[..., hop // 2 : -hop // 2]).T, first_sample=some.start)

        for first, end in self._spans:
            low, high = chosen.searchsorted([first, end + 1])
            if low < high:
                frames = self._read(first, end)
                if len(self._spans) == 1:
                    self._keep_spectra(frames)
                self._in_groups(functools.partial(fill, frames, first), low, high)
        return short, long

    def each_stretch(self, work: Callable[[int, Array], None]) -> None:
        """Call it with a frame's number, and spectra (microphones, frames, bins) from there on.

        Each stretch ends with the frame that the next one begins with.
        """

        def serve(frames: Array, first: int, some: slice) -> None:
            part = frames[:, some.start - first : some.stop - first + 1]
            work(some.start, self._analyse(part) if self._spectra is None else part)

        for first, end in self._spans:
            frames = self._read(first, end) if self._spectra is None else self._spectra
            self._in_groups(functools.partial(serve, frames, first), first, end)

    def synthesize(self, spectra: Array) -> Array:
        """The samples (sources, hops * hop) between the middles of the first and the last frame."""
        frames = scipy.fft.irfft(spectra)
        frames *= self._windows[2 * self._hop]
        return (frames[:, :-1, self._hop :] + frames[:, 1:, : self._hop]).reshape(len(frames), -1)

    def _keep_spectra(self, frames: Array) -> None:
        spectra = self._spectra = np.empty((*frames.shape[:2], self._hop + 1), np.complex64)

        def keep(some: slice) -> None:
            spectra[:, some] = self._analyse(frames[:, some])

        self._in_groups(keep, 0, frames.shape[1])

    def _in_groups(self, work: Callable[[slice], None], low: int, high: int) -> None:
        groups = [slice(start, min(start + self._step, high)) for start in range(low, high, self._step)]
        self._runtime.each(work, groups)

    def _read(self, first: int, end: int) -> Array:
        """(microphones, frames, samples), with frame `end` too."""
        samples = self.microphones.read(first - 1, end + 1)
        return sliding_window_view(samples, 2 * self._hop, axis=1)[:, :: self._hop]

    def _analyse(self, frames: Array) -> Array:
        return scipy.fft.rfft(frames * self._windows[frames.shape[-1]])


def _window(length: int) -> Array:
    return np.sin(np.float32(np.pi / length) * np.arange(0.5, length, dtype=np.float32))
