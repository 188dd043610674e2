"""From the spectra of the microphones to a filter for each source and frequency."""

import numpy as np

from .._core.types import Array
from .._kernels.sets.numbers import LANES, Numbers
from .._runtime.runtime import Runtime
from .._solvers.driver import Driver
from ..methods._auxiliary import GAUSS, SharedLoudness, auxiliary_steps
from ..methods._stack import Stack, times
from ._frames import Frames
from ._low_rank import LowRank

SILENCE = 1e-5
"""Frames with less of the mean energy say nothing of the room, but would get the greatest weights."""
RUMBLE = 1 / 64
"""So large a share of the lowest bins does not count for that: silence may lie off the mean."""
MOST_FRAMES = 1024
"""Over two minutes of sound, so that the fit's time and memory do not grow with the recording."""
NOISE_SHARE = 2e-6
"""White noise that the model adds, so that empty bins are not amplified."""
AUDIBLE = 10.0
"""A bin holds sound if it has so many times the power of that noise."""
HIGHEST_LEADING = 8000.0
"""In Hz. Higher bins hold more noise than voice."""
BAND_RANGE, N_BANDS = (200.0, 8750.0), 3
"""Bands divide that range evenly by pitch: three of them at 700 and 2,500 Hz."""
ROUGH_TOL = 3e-4
"""A turn by which the bins have agreed on an order of the sources."""


def stack_of(frames: Frames, n_microphones: int, runtime: Runtime) -> Stack:
    """Of the frames that are not silent, or of some from all over a long recording."""
    energies = np.empty(frames.count)
    for first, spectra in frames.stretches():
        sound = spectra[..., int(RUMBLE * frames.hop) :]
        energies[first : first + spectra.shape[1]] = np.vecdot(sound, sound).real.sum(axis=0)
    chosen = np.flatnonzero(energies > SILENCE * energies.mean())
    if len(chosen) > MOST_FRAMES:
        chosen = chosen[np.linspace(0, len(chosen) - 1, MOST_FRAMES).astype(int)]
    stack = Stack((frames.hop + 1, len(chosen), n_microphones), True, runtime)
    for first, spectra in frames.stretches():
        low, high = chosen.searchsorted([first, first + spectra.shape[1]])
        is_whole = high - low == spectra.shape[1]
        stack.fill((spectra if is_whole else spectra[:, chosen[low:high] - first]).T, first_sample=low)
    return stack


def fit_filters(
    stack: Stack, n_sources: int, bin_width: float, n_bases: int | None, driver: Driver
) -> tuple[Array, bool]:
    """Filters (sources, microphones, bins) that give each source at the first microphone, loudest first.

    One loudness for all bins puts the sources in one order throughout. But a voice's vowels and consonants
    are loud at different times, so the fit then goes on with a loudness for each band, or with `n_bases`.
    """

    def block_at(frequency: float) -> int:
        return max(1, round(frequency / bin_width / LANES))

    def band_edges(count: int) -> list[int]:
        return [block_at(edge) for edge in np.geomspace(*BAND_RANGE, count + 1)[1:-1]]

    whitening, powers = stack.whiten(NOISE_SHARE)
    channels = stack.gather(stack.pseudo_inverse(stack.spread(whitening)))
    w = stack.spread(channels[:, :n_sources] / np.linalg.norm(channels[:, :n_sources], axis=2, keepdims=True))
    highest = np.flatnonzero(powers > AUDIBLE)[-1] * bin_width
    treble = block_at(min(highest, HIGHEST_LEADING))
    last_edge = [treble] if treble < stack.n_blocks - 1 else []

    whole = SharedLoudness(stack, GAUSS, last_edge, is_led=True)
    driver.run(auxiliary_steps(stack, whole, w), tol=max(ROUGH_TOL, driver.tol))
    is_settled = False
    if driver.may_go_on:
        banded = SharedLoudness(stack, GAUSS, band_edges(N_BANDS) + last_edge)
        model = banded if n_bases is None else LowRank(stack, w, band_edges(n_bases))
        is_settled = not driver.run(auxiliary_steps(stack, model, w)).unsettled.any()
    return _projected_back(stack, w, whitening, channels[:, :1]), is_settled


def _projected_back(stack: Stack, w: Numbers, whitening: Array, reference: Array) -> Array:
    """Each source times its share in the `reference`, which is a microphone in white coordinates."""
    gains = times(reference, stack.gather(stack.pseudo_inverse(w))).mT
    images = _without_cancellation(gains * stack.gather(w), reference)
    order = np.argsort(-(np.abs(images) ** 2).sum(axis=(0, 2)), kind="stable")
    return times(images, whitening).transpose(1, 2, 0)[order].astype(np.complex64, order="C")


def _without_cancellation(images: Array, reference: Array) -> Array:
    """Where a bin has nothing to separate, as under a steady tone, its sources may be huge and opposite.

    They are drawn together there, which keeps their sum. Unrelated sources differ by less than the reference.
    """
    middle = images.mean(axis=1, keepdims=True)
    spread, limit = (
        np.linalg.norm(each, axis=(1, 2), keepdims=True) for each in (images - middle, reference)
    )
    return middle + (images - middle) * (limit / np.maximum(spread, limit))
