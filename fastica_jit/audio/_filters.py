"""From the spectra of the microphones to a filter for each source and frequency.

Short frames come first. They follow a voice's loudness more closely, and each of their bins spans more of its
changes of pitch, so the sources soon fall into one order. Long frames then take out the echoes.
"""

from typing import NamedTuple, Self

import numpy as np

from .._core.linalg import squared_lengths
from .._core.types import Array
from .._kernels.sets.numbers import LANES, Numbers
from .._solvers.driver import Driver
from ..methods._sets.auxiliary import GAUSS, SharedLoudness, auxiliary_steps
from ..methods._sets.stack import Stack, times
from ._images import images_at, leaves_an_echo
from ._low_rank import LowRank
from ._order import put_in_one_order

NOISE_SHARE = 2e-6
"""White noise that the model adds, so that empty bins are not amplified."""
AUDIBLE = 10.0
"""A bin holds sound if it has so many times the power of that noise."""
HIGHEST_VOICE = 8000.0
"""In Hz. Higher bins hold more noise than voice."""
BAND_RANGE, N_BANDS = (200.0, 8750.0), 3
"""Bands divide that range evenly by pitch: three of them at 700 and 2,500 Hz."""
ROUGH_TOL = 1e-3
"""A turn by which the sources are apart."""
SPARE_AXES = 1
"""Principal axes beyond the sources, for a noise. With more, a voice's echo passes for another source."""


class Spectra(NamedTuple):
    """The white frames of one length."""

    stack: Stack
    whitening: Array
    """(bins, axes, microphones)."""
    microphones: Array
    """(bins, microphones, axes): each of them in white coordinates."""
    bin_width: float
    n_voiced: int
    """The bins up to the highest that holds a voice."""

    @classmethod
    def of(cls, frames: Stack, n_used: int, n_sources: int, rate: float) -> Self:
        white = frames.whitened(NOISE_SHARE, min(n_sources + SPARE_AXES, n_used), n_used)
        bin_width = rate / (2 * (frames.n_sets - 1))
        highest = min(np.flatnonzero(white.powers > AUDIBLE)[-1], round(HIGHEST_VOICE / bin_width))
        return cls(white.stack, white.matrix, white.inverse, bin_width, highest + 1)

    def start(self, filters: Array) -> Numbers:
        """From filters on the microphones, for any number of bins."""
        nearest = np.linspace(0.5, len(filters) - 0.5, self.stack.n_sets).astype(int)
        w = self.stack.spread(times(filters.T.take(nearest, axis=2).T, self.microphones))
        w.values[:] /= np.sqrt(np.einsum("psal,psal->sl", w.values, w.values))[:, None]
        return w

    def edges(self, n_bands: int) -> list[int]:
        """In blocks of the stack."""
        lowest, highest = BAND_RANGE
        frequencies = (lowest * (highest / lowest) ** (i / n_bands) for i in range(1, n_bands))
        return [max(1, round(each / self.bin_width / LANES)) for each in frequencies]

    def bands(self) -> SharedLoudness:
        """A voice's vowels and consonants are loud at different times. Bins above it are a band too."""
        treble = max(1, round(self.n_voiced / LANES))
        last_edge = [treble] if treble < self.stack.n_blocks - 1 else []
        return SharedLoudness(self.stack, GAUSS, self.edges(N_BANDS) + last_edge)


class Separation(NamedTuple):
    spectra: Spectra
    w: Numbers
    is_settled: bool

    def filters(self, microphones: Array, n_sources: int) -> list[Array]:
        """For each of these, filters (sources, microphones, bins). The loudest at microphone 0 lead."""
        stack, whitening, rows, *_ = self.spectra
        with_echo = leaves_an_echo(rows[:, :1], stack, self.w)
        images = {i: images_at(rows[:, i, None], stack, self.w, with_echo) for i in {0, *microphones}}
        loudest = np.argsort(-squared_lengths(images[0]).sum(axis=0), kind="stable")[:n_sources]
        filters = (times(images[i][:, loudest], whitening) for i in microphones)
        return [each.transpose(1, 2, 0).astype(np.complex64, order="C") for each in filters]


def fit(short: Spectra, long: Spectra, n_sources: int, n_bases: int | None, driver: Driver) -> Separation:
    """With `n_bases`, the long frames have ILRMA's model."""
    w = short.start(np.eye(n_sources, short.microphones.shape[1])[None])
    steps = auxiliary_steps(short.stack, short.bands(), w)
    driver.run(steps, tol=max(ROUGH_TOL, driver.tol), most_steps=driver.max_iter // 2)
    put_in_one_order(short.stack, w, short.bin_width)
    w = long.start(times(short.stack.gather(w), short.whitening))
    if not driver.may_go_on:
        return Separation(long, w, False)
    model = long.bands() if n_bases is None else LowRank(long.stack, w, long.edges(n_bases))
    solution = driver.run(auxiliary_steps(long.stack, model, w))
    return Separation(long, w, not solution.unsettled.any())
